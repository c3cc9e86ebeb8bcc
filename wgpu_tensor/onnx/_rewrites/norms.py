"""Layer norm and RMS norm, up to their scale and bias, which then fuse into the same kernel."""

from __future__ import annotations

from typing import Any

from ..._tensor import Tensor
from ...nn import functional as F
from .._graph import Node
from .._registry import operator
from .matching import Matcher


def _normalized(x: Any) -> list[Any]:
    square = [("Pow", x, 2), ("Mul", x, x)]
    deviation = ("Sqrt", ("Add", ("ReduceMean:variance", square), "epsilon"))
    return [("Div", x, deviation), ("Mul", x, [("Reciprocal", deviation), ("Div", 1, deviation)])]


_LAYER_NORM = _normalized(("Sub", "x", ("ReduceMean:mean", "x")))
_RMS_NORM = _normalized("x")


def _axes(mean: Node, matcher: Matcher) -> list[int] | None:
    if not mean.attributes.get("keepdims", 1):
        return None
    return matcher.numbers(mean.inputs[1]) if len(mean.inputs) > 1 else mean.attributes.get("axes")


def _fuse(node: Node, matcher: Matcher, pattern: Any) -> Node | None:
    for match in matcher.ending_at(node, pattern):
        axes, epsilon = _axes(match["variance"], matcher), matcher.scalar(match["epsilon"])
        centred = "mean" in match
        if axes and isinstance(epsilon, float) and (not centred or _axes(match["mean"], matcher) == axes):
            attributes = {"axes": axes, "epsilon": epsilon, "centred": centred}
            return Node("fused.Normalize", [match["x"]], node.outputs, attributes, name=node.name)
    return None


def fuse_layer_norm(node: Node, matcher: Matcher) -> Node | None:
    return _fuse(node, matcher, _LAYER_NORM)


def fuse_rms_norm(node: Node, matcher: Matcher) -> Node | None:
    return _fuse(node, matcher, _RMS_NORM)


@operator("fused.Normalize")
def normalize(x: Tensor, *, axes: list[int], epsilon: float, centred: bool) -> Tensor:
    last = list(range(-len(axes), 0))
    rows = x.movedim(axes, last)
    norm = F.layer_norm if centred else F.rms_norm
    return norm(rows, rows.shape[-len(axes) :], eps=epsilon).movedim(last, axes)
