"""Attention: a product, optional scales and masks, a softmax, and another product."""

from __future__ import annotations

import math
from typing import Any

from ..._ops.elementwise.comparison import where
from ..._tensor import Tensor
from ...nn import functional as F
from .._graph import Node
from .._registry import Operand, operator
from .._types import DTYPES
from .matching import Match, Matcher

# Putting a value this low in a score's place is the same as adding it.
_ABSORBING = -1e30


def _perhaps_scaled(name: str) -> list[Any]:
    return [("Mul", name, f"{name} factor"), name]


def _perhaps_cast(pattern: Any, label: str) -> list[Any]:
    return [pattern, (f"Cast:cast {label}", pattern)]


_PRODUCT = ("MatMul", _perhaps_scaled("query"), _perhaps_scaled("keys"))
_SCALED = [("Div", _PRODUCT, "divisor"), ("Mul", _PRODUCT, "factor"), _PRODUCT]
_FILLED = [("Where", "hidden", "fill", _SCALED), ("Where", "shown", _SCALED, "fill"), _SCALED]
_SOFTMAX = ("Softmax:softmax", _perhaps_cast([("Add", _FILLED, "bias"), _FILLED], "scores"))
_WEIGHTS = _perhaps_cast(_perhaps_cast(_SOFTMAX, "once"), "twice")
# PyTorch's exporters zero the rows that see no key, as the kernel does.
_ATTENTION = ("MatMul", [_WEIGHTS, ("Where", ("IsNaN", _WEIGHTS), 0, _WEIGHTS)], "values")
_INPUTS = ("query", "keys", "values", "bias", "hidden", "shown", "factor", "divisor")


def _only_rounds(match: Match) -> bool:
    targets = [DTYPES.get(node.attributes["to"]) for name, node in match.items() if name.startswith("cast ")]
    return all(each is not None and each.is_floating_point for each in targets)


def fuse_attention(node: Node, matcher: Matcher) -> Node | None:
    for match in matcher.ending_at(node, _ATTENTION):
        factors = [matcher.scalar(match[name]) for name in ("query factor", "keys factor") if name in match]
        fill, softmax = matcher.scalar(match["fill"]) if "fill" in match else _ABSORBING, match["softmax"]
        if None in factors or fill is None or fill > _ABSORBING or not _only_rounds(match):
            continue
        attributes = {
            "scale": math.prod(each for each in factors if each is not None),
            "fill": fill,
            "axis": softmax.attributes.get("axis", -1 if softmax.version >= 13 else 1),
            "flattens": softmax.version < 13,
        }
        inputs = [match.get(name, "") for name in _INPUTS]
        return Node("fused.Attention", inputs, node.outputs, attributes, name=node.name)
    return None


def _suits_the_kernel(query: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, axis: int) -> bool:
    """The kernel normalizes the last dim, and cannot let a mask broadcast the scores."""
    if not (query.ndim == keys.ndim == values.ndim >= 2 and axis in (-1, query.ndim - 1)):
        return False
    mask, scores = () if bias is None else bias.shape, (*query.shape[:-1], keys.shape[-1])
    fits = all(size in (1, full) for size, full in zip(mask[::-1], scores[::-1], strict=False))
    return fits and len(mask) <= query.ndim and query.dtype is values.dtype


@operator("fused.Attention")
def attention(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    bias: Tensor | None = None,
    hidden: Tensor | None = None,
    shown: Tensor | None = None,
    factor: Operand = 1,
    divisor: Operand = 1,
    *,
    scale: float,
    fill: float,
    axis: int,
    flattens: bool,
) -> Tensor:
    hidden = hidden if shown is None else ~shown
    if hidden is not None:
        penalty = where(hidden, fill, query.new_zeros(()))
        bias = penalty if bias is None else penalty + bias
    gain = scale * factor / divisor if isinstance(divisor, Tensor) or divisor else scale * factor * math.inf
    if isinstance(gain, Tensor) and gain.numel() == 1 and gain.ndim <= query.ndim:
        query, gain = query * gain, 1.0
    if not isinstance(gain, Tensor) and _suits_the_kernel(query, keys, values, bias, axis):
        return F.scaled_dot_product_attention(query, keys.mT, values, bias, scale=gain)
    logits = query @ keys * gain + (0 if bias is None else bias)
    weights = (logits.flatten(axis) if flattens else logits).softmax(axis)
    return weights.view(logits.shape).to(values.dtype) @ values
