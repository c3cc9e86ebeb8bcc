"""Moves constant quantized weights into the kernels' layout, once, when the model loads."""

from __future__ import annotations

from dataclasses import replace

from ..._executors.registry import DeviceLike
from ..._tensor import Tensor
from .._constants import Derived
from .._graph import Node
from .._operators.packed_weights import Packing, repacked
from .._types import UINT8
from .matching import Matcher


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
