"""What quantized operators need to know of their constants when the model loads."""

from __future__ import annotations

from dataclasses import replace

from ..._executors.registry import DeviceLike
from ..._tensor import Tensor
from .._constants import Derived
from .._graph import Graph, Node
from .._operators.packed_weights import Packing, repacked
from .._types import UINT8, WIDENED
from .matching import Matcher

_KEEP_THEIR_TYPE = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Pad")


def mark_four_bit_results(top: Graph) -> None:
    """A zero point of 4 bits is loaded as a byte, so the node must be told which range to saturate to."""
    codes: dict[str, int] = {}
    for graph in top.walk():
        codes |= {name: each.code for name, each in graph.constants.items()}
        for node in graph.nodes:
            if node.op in _KEEP_THEIR_TYPE and node.inputs and node.outputs:
                codes[node.outputs[0]] = codes.get(node.inputs[0], 0)
            is_quantize = node.op.rpartition(".")[2] == "QuantizeLinear"
            if is_quantize and len(node.inputs) > 2 and codes.get(node.inputs[2]) in WIDENED:
                node.attributes["output_dtype"] = codes[node.inputs[2]]


def repack_weights(node: Node, matcher: Matcher) -> Node | None:
    if node.op != "com.microsoft.MatMulNBits":
        return None
    names = list(filter(None, node.inputs[1:4]))
    parts = list(filter(None, map(matcher.constant, names)))
    if len(parts) < len(names):
        return None
    given = {"bits": 4, **node.attributes}
    packing = Packing(given["K"], given["N"], given["bits"], given["block_size"])
    packing.check(*parts)

    def make(device: DeviceLike) -> Tensor:
        return repacked(packing, *(each.load(device) for each in parts))

    # Beside the originals, so that the branches of an If share one copy.
    holder, *others = {matcher.holder(name) or matcher.graph for name in names}
    name = f"{'+'.join(names)} as {packing}"
    derived = Derived(name, UINT8, packing.shape, parts[0].source, make=make)
    (matcher.graph if others else holder).constants.setdefault(name, derived)
    inputs = [node.inputs[0], name, *node.inputs[5:6]]
    return replace(node, op="fused.PackedMatMul", inputs=inputs, attributes={"packing": packing})
