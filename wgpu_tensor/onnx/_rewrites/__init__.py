"""Replaces what exporters spell out in many nodes with the operators that have kernels of their own."""

from __future__ import annotations

from .._graph import Graph, Node
from .._widened_types import mark_widened_types
from . import activations, angles, attention, casts, norms, quantized
from .matching import Matcher

# Each is tried on every node. It returns a node with the same outputs, or None, and may add constants.
_RULES = [
    attention.fuse_attention,
    norms.fuse_layer_norm,
    norms.fuse_rms_norm,
    activations.fuse_gelu,
    angles.fuse_atan2,
    casts.skip_double,
    quantized.repack_weights,
]


def rewrite(top: Graph) -> None:
    mark_widened_types(top)
    _apply_rules(top, None)


def _apply_rules(graph: Graph, outer: Matcher | None) -> None:
    matcher = Matcher(graph, outer)
    for at, node in enumerate(graph.nodes):
        for subgraph in node.subgraphs():
            _apply_rules(subgraph, matcher)
        graph.nodes[at] = next(filter(None, (rule(node, matcher) for rule in _RULES)), node)
    _drop_unused(graph)


def _drop_unused(graph: Graph) -> None:
    needed = {each.name for each in (*graph.inputs, *graph.outputs)}
    kept: list[Node] = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.reads())
            kept.append(node)
    graph.nodes = kept[::-1]
    graph.constants = {name: each for name, each in graph.constants.items() if name in needed}
