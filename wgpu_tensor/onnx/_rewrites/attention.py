"""Attention: a product, an optional scale and mask, a softmax, and another product."""

from __future__ import annotations

from ..._ops.comparison import where
from ..._tensor import Tensor
from ...nn import functional as F
from .._graph import Node
from .._registry import operator
from .matching import Match, Matcher

# Putting a value this low in a score's place is the same as adding it.
_ABSORBING = -1e30

_PRODUCT = ("MatMul", "query", "keys")
_SCALED = [("Div", _PRODUCT, "divisor"), ("Mul", _PRODUCT, "factor"), _PRODUCT]
_MASKED = [("Add", _SCALED, "bias"), ("Where", "hidden", "fill", _SCALED), _SCALED]
_WEIGHTS = ("Softmax:softmax", _MASKED)
# PyTorch's exporter zeroes the rows that see no key, as the kernel does.
_ATTENTION = ("MatMul", [_WEIGHTS, ("Where", ("IsNaN", _WEIGHTS), 0, _WEIGHTS)], "values")


def _scale(match: Match, matcher: Matcher) -> float | None:
    if "divisor" in match:
        divisor = matcher.scalar(match["divisor"])
        return 1 / divisor if divisor else None
    return matcher.scalar(match["factor"]) if "factor" in match else 1.0


def fuse_attention(node: Node, matcher: Matcher) -> Node | None:
    for match in matcher.ending_at(node, _ATTENTION):
        scale, softmax = _scale(match, matcher), match["softmax"]
        fill = matcher.scalar(match["fill"]) if "fill" in match else _ABSORBING
        axis = softmax.attributes.get("axis", -1 if softmax.version >= 13 else 1)
        # Before opset 13, any other axis also flattens the dims after it.
        if scale is not None and fill is not None and fill <= _ABSORBING and axis in (-1, 3):
            inputs = [match.get(name, "") for name in ("query", "keys", "values", "bias", "hidden")]
            attributes = {"scale": scale, "fill": fill, "axis": axis, "flattens": softmax.version < 13}
            return Node("fused.Attention", inputs, node.outputs, attributes, name=node.name)
    return None


@operator("fused.Attention")
def attention(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    bias: Tensor | None = None,
    hidden: Tensor | None = None,
    *,
    scale: float,
    fill: float,
    axis: int,
    flattens: bool,
) -> Tensor:
    if hidden is not None:
        bias = where(hidden, fill, query.new_zeros(()))
    # Only now are the shapes known. A mask may broadcast the scores, which the kernel cannot do.
    is_usual = query.ndim == keys.ndim == values.ndim >= 2 and axis in (-1, query.ndim - 1)
    if is_usual and bias is not None:
        scores = (*query.shape[:-1], keys.shape[-1])
        pairs = zip(bias.shape[::-1], scores[::-1], strict=False)
        is_usual = bias.ndim <= query.ndim and all(size in (1, full) for size, full in pairs)
    if is_usual:
        return F.scaled_dot_product_attention(query, keys.mT, values, bias, scale=scale)
    logits = query @ keys * scale + (0 if bias is None else bias)
    return (logits.flatten(axis) if flattens else logits).softmax(axis).view(logits.shape) @ values
