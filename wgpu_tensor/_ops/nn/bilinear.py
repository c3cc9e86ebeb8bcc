"""`out[n, k] = sum(x[n, i] * y[n, j] * weight[k, i, j])`, without keeping the pairs `x[n, i] * y[n, j]`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..._core import apply, cast, widened
from ..._core.rules import Rule, aligned
from ..._graph.primitives import Primitive
from ..base.concatenation import CONCAT
from ..base.promotion import autocasted
from .linear import linear

if TYPE_CHECKING:
    from ..._tensor import Tensor

_FEWEST_PAIRS = 1 << 18  # a smaller piece is not worth a product of its own


def _outer_products(x: Tensor, y: Tensor) -> Tensor:
    return (x.unsqueeze(-1) * y.unsqueeze(-2)).flatten(-2)


def _rows_at_a_time(x: Tensor, y: Tensor, outputs: int) -> int:
    """The rows per piece, chosen so that their outer products are about as large as operands and result."""
    rows, width = x.shape[:-1].numel(), x.shape[-1] * y.shape[-1]
    job = x.numel() + y.numel() + outputs * (rows + width)
    return max(max(job, _FEWEST_PAIRS) // max(width, 1), 1)


def _pieces(rows: int, *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    return zip(*(each.split(rows, -2) for each in tensors), strict=True)


def _form(x: Tensor, y: Tensor, weight: Tensor, attrs: None) -> Tensor:
    matrix = weight.flatten(-2).mT
    pieces = _pieces(_rows_at_a_time(x, y, weight.shape[-3]), x, y)
    results = [_outer_products(*piece) @ matrix for piece in pieces]
    return apply(CONCAT, *results, attrs=results[0].ndim - 2)


def _weight_gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    pieces = _pieces(_rows_at_a_time(x, y, g.shape[-1]), g, x.conj(), y.conj())
    total: Any = sum(widened(part.mT @ _outer_products(a, b)) for part, a, b in pieces)
    return cast(total, g.dtype).unflatten(-1, (x.shape[-1], y.shape[-1]))


def _tangent(operands: Sequence[Tensor], tangents: Sequence[Any], out: Tensor, attrs: None) -> Tensor:
    first, *more = (
        apply(_FORM, *operands[:at], tangent, *operands[at + 1 :])
        for at, tangent in enumerate(tangents)
        if tangent is not None
    )
    return sum(more, first)


def _batch(size: int, operands: Sequence[Tensor], batched: Sequence[bool], attrs: None) -> Tensor:
    x, y, weight = operands
    x, y, flat = aligned((x, y, weight.flatten(-2)), batched)
    return apply(_FORM, x, y, flat.unflatten(-1, weight.shape[-2:]))


# (..., n, i), (..., n, j) and (..., k, i, j), of one dtype. The leading dims broadcast.
_FORM: Primitive = Primitive(
    "bilinear",
    composite=_form,
    vjp=[
        Rule(lambda g, y, z: apply(_FORM, g, y.conj(), z.conj().transpose(-3, -2))),
        Rule(lambda g, x, z: apply(_FORM, g, x.conj(), z.conj().movedim(-1, -3))),
        Rule(_weight_gradient),
    ],
    jvp=_tangent,
    batch=_batch,
)


def bilinear_form(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Of (..., i), (..., j) and (k, i, j), whose shapes are checked already."""
    rows = x.shape[:-1].numel()
    if rows <= _rows_at_a_time(x, y, len(weight)):
        return linear(_outer_products(x, y), weight.flatten(1), bias)
    x, y, weight, bias = autocasted(x, y, weight, bias)
    if any(each is not None and each.dtype is not weight.dtype for each in (x, y, bias)):
        raise RuntimeError(f"bilinear: the inputs and the bias must be {weight.dtype}, as the weight is")
    result = apply(_FORM, x.reshape(rows, x.shape[-1]), y.reshape(rows, y.shape[-1]), weight)
    result = result.view(*x.shape[:-1], len(weight))
    return result if bias is None else result + bias
