"""Runs the backward pass of an eager program as one plan, and replays that for each later tape like it.

Our derivatives depend on nothing but their entries, so two tapes with equal keys record the same graph. Only
the saved values differ, and those are the plan's inputs.
"""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .._core import TensorState, wrap
from .._core.autograd import entry_points
from .._core.autograd.engine import own_gradient, run_backward
from .._core.autograd.tape import Edge, Entry, FunctionEntry, PrimitiveEntry
from .._core.mode import changed_mode
from .._core.trace import Trace
from .._executors.webgpu.executor import GpuExecutor
from .._executors.webgpu.planner.program import serialize
from .._graph.layout import Layout
from .._graph.node import Cell, Node
from .._runtime.backend import OutOfMemoryError
from .._runtime.interrupts import uninterrupted
from .._tensor import Tensor
from .calls import settings
from .graph import Graph

_FEWEST_ENTRIES = 48  # a shorter tape gains more from sharing kernels with its forward pass
# A plan holds all its inputs and results at once. With more than this, the host is not what takes the time.
MOST_RESULT_BYTES = 256 << 20
_TAPES_KEPT = 32
_SCALARS = int, bool, type(None)


class _Outline(NamedTuple):
    key: Hashable
    nodes: list[Node]  # the saved values and the seeds
    leaves: dict[Edge, Tensor]


class _Replay(NamedTuple):
    graph: Graph
    inputs: list[int]  # places among the outline's nodes, which the constants follow
    constants: list[Cell]
    results: list[tuple[int, int, Layout]]  # a leaf's place, and its gradient's place and layout


class _Unreplayable(Exception):
    pass


_known = WeakKeyDictionary[Any, OrderedDict[Hashable, _Replay | None]]()


def _gradients(
    seeds: Sequence[tuple[Edge, Tensor]], entries: Collection[Entry]
) -> list[tuple[Tensor, Tensor]] | None:
    """Each leaf with a gradient of its own, or None if the engine has to run."""
    executor = seeds[0][1]._executor
    if len(entries) < _FEWEST_ENTRIES or not (
        isinstance(executor, GpuExecutor) and executor.plans_for_hardware
    ):
        return None
    with executor.lock:
        known = _known.setdefault(executor.plan, OrderedDict())  # which is replaced when the tuning is
        try:
            outline = _outline(seeds, entries, executor)
            is_new = outline.key not in known
        except (_Unreplayable, TypeError):  # attrs may be unhashable
            return None
        if is_new:
            executor.flush()  # the device can start on the forward pass
        replay = known[outline.key] = (
            _recorded(seeds, outline, executor) if is_new else known.pop(outline.key)
        )
        if len(known) > _TAPES_KEPT:
            known.popitem(last=False)
        return replay and _run(replay, outline, executor)


def _outline(
    seeds: Sequence[tuple[Edge, Tensor]], entries: Collection[Entry], executor: GpuExecutor
) -> _Outline:
    """The key is one flat tuple, which is the quickest to make, hash and compare."""
    key: list[Any] = [settings()]
    nodes: dict[Node, int] = {}
    leaves: dict[Edge, Tensor] = {}
    places = {entry: at for at, entry in enumerate(entries)}

    def describe(values: Any) -> None:
        for each in values:
            if isinstance(each, TensorState):
                is_dense = each.layout is Tensor.layout  # type: ignore[attr-defined]
                if each._executor is not executor or each._level is not None or not is_dense:
                    raise _Unreplayable
                node = each._cell.node
                key.extend(
                    (nodes.setdefault(node, len(nodes)), node.size, each._layout, each._offset, each.dtype)
                )
            elif type(each) is float:
                key.extend((float, each, math.copysign(1, each)))
            elif type(each) in _SCALARS:
                key.extend((type(each), each))
            elif type(each) is list:
                describe(each)
            else:
                raise _Unreplayable

    for entry in entries:
        kind = type(entry)
        if entry.hooks or (entry.retained and entry.edges):
            raise _Unreplayable
        if kind is PrimitiveEntry and type(saved := entry._saved) is dict:  # type: ignore[attr-defined]
            key += entry._primitive, entry._attrs, *entry._specs  # type: ignore[attr-defined]
            if saved:
                describe(saved.values())
        elif kind is FunctionEntry and entry.key is not None:  # type: ignore[attr-defined]
            key.append(entry.key)  # type: ignore[attr-defined]
        elif kind is not Entry:
            raise _Unreplayable
        elif (leaf := entry.retained[0]() if entry.retained else None) is None:
            key.append(Entry)
        elif leaf._executor is executor and not leaf._after_accumulate and leaf._history == (entry, 0):
            leaves[entry, 0] = leaf
            key += leaf._layout, leaf.dtype
        else:
            raise _Unreplayable
        for edge in entry.edges:
            key.append(edge and (places[edge[0]], edge[1]))
    for (entry, result), seed in seeds:
        key += places[entry], result
        describe([seed])
    if sum([each._layout.numel * each.dtype.itemsize for each in leaves.values()]) > MOST_RESULT_BYTES:
        raise _Unreplayable
    return _Outline(_Key(key), list(nodes), leaves)


class _Key(tuple[Any, ...]):
    """Hashed once."""

    def __hash__(self) -> int:
        if "hash" not in vars(self):
            vars(self)["hash"] = super().__hash__()
        return vars(self)["hash"]


def _recorded(
    seeds: Sequence[tuple[Edge, Tensor]], outline: _Outline, executor: GpuExecutor
) -> _Replay | None:
    """Goes through the tape without running or changing anything."""
    trace = Trace(executor, 0, lambda frame: "")
    with changed_mode(trace=trace, grad_enabled=False, autocast=None):
        found = run_backward(seeds, outline.leaves, accumulate=False, retain_graph=True, create_graph=False)
        grads = {
            at: own_gradient(leaf, found.pop(edge))
            for at, (edge, leaf) in enumerate(outline.leaves.items())
            if edge in found
        }
    if trace.abandoned or trace.supplied or any(map(trace.is_from_outside, trace.first_values)):
        return None
    trace.first_values.clear()  # which would keep temporaries alive
    program = serialize(list(trace.nodes), executor.binding_bytes)
    places = {node: at for at, node in enumerate(outline.nodes)}
    constants = [node for node in program.inputs if node not in places]
    if not trace.constants.issuperset(constants):
        return None
    pins = [node.pinned() for node in constants]
    program = serialize(list(trace.nodes), executor.binding_bytes)  # so that none of those is donated
    places |= {node: at for at, node in enumerate(constants, len(places))}
    graph = Graph(trace, program)
    graph.prepare(repeats=False)  # its sizes may never come again
    results = [(at, program.outputs.index(grad._cell.node), grad._layout) for at, grad in grads.items()]
    return _Replay(graph, [places[node] for node in program.inputs], pins, results)


def _run(replay: _Replay, outline: _Outline, executor: GpuExecutor) -> list[tuple[Tensor, Tensor]] | None:
    executor.gpu.get_ready()
    executor.claim(outline.nodes)
    executor.flush()
    nodes, leaves = outline.nodes + [each.node for each in replay.constants], list(outline.leaves.values())
    if any(isinstance(node.data, Exception) for node in nodes):
        return None  # the engine finds out which gradients that spoils
    try:
        with uninterrupted():
            outputs = replay.graph.run([nodes[at] for at in replay.inputs])
    except OutOfMemoryError:
        return None  # the engine can go node by node
    pairs = []
    for at, output, layout in replay.results:
        cell = Cell()
        cell.point_at(outputs[output])
        pairs.append((leaves[at], wrap(cell, layout, 0, cell.node.dtype, executor)))
    return pairs


entry_points.register_replayer(_gradients)
