"""Follows the values whose element types we hold in wider ones, which cannot tell their own range."""

from __future__ import annotations

from collections.abc import Iterator

from ._graph import Graph, Node
from ._types import UINT4, UINT16, WIDENED

# Their results are elements of their first inputs.
_KEEP_THEIR_TYPE = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Pad", "Expand", "Tile"),
    *("Concat", "Split", "Slice", "Gather", "GatherElements", "GatherND", "DepthToSpace", "SpaceToDepth"),
}
_SAME_AT_ANY_WIDTH = {*_KEEP_THEIR_TYPE, "QuantizeLinear", "DequantizeLinear", "Cast", "Shape", "Size"}


def _plain_name(node: Node) -> str:
    return node.op.removeprefix("com.microsoft.")


def _with_input_types(top: Graph) -> Iterator[tuple[Node, list[int]]]:
    """Each node, with the codes of its inputs' types, or 0 where one is not known."""
    codes: dict[str, int] = {}
    for graph in top.walk():
        codes |= {each.name: each.code for each in graph.inputs}
        codes |= {name: each.code for name, each in graph.constants.items()}
        for node in graph.nodes:
            given = [codes.get(name, 0) for name in node.inputs]
            made = given[0] if node.op in _KEEP_THEIR_TYPE and given else 0
            if _plain_name(node) == "QuantizeLinear":
                made = sum(given[2:3]) or node.attributes.get("output_dtype", 0)
            codes |= dict.fromkeys(filter(None, node.outputs), made)
            yield node, given
        if graph is not top:  # what leaves a subgraph is not followed further
            yield Node("a subgraph's output", [], []), [codes.get(each.name, 0) for each in graph.outputs]


def misuses_of_uint16(top: Graph) -> Iterator[str]:
    """Arithmetic would not wrap at 16 bits."""
    for node, given in _with_input_types(top):
        if UINT16 in given and _plain_name(node) not in _SAME_AT_ANY_WIDTH:
            yield f"{node.op} of uint16"


def mark_widened_types(top: Graph) -> None:
    """Tells QuantizeLinear which range to saturate to, and a gather that its bytes are single codes."""
    for node, given in _with_input_types(top):
        if _plain_name(node) == "QuantizeLinear" and len(given) > 2 and given[2] in WIDENED:
            node.attributes["output_dtype"] = given[2]
        if _plain_name(node) == "GatherBlockQuantized" and given[:1] == [UINT4]:
            node.attributes["is_uint4"] = 1
