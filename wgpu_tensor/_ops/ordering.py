"""The permutation that sorts, on which everything to do with order rests."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._core import apply, fits
from .._graph.primitives import ORDER, TOP_K, Primitive
from . import windows
from .arguments import wrap_dim
from .promotion import unsupported
from .rules import batch_in_front

if TYPE_CHECKING:
    from .._tensor import Tensor

for _primitive, _label in ((ORDER, "sort"), (TOP_K, "topk")):
    _primitive.vjp = (None,)
    _primitive.jvp = lambda operands, tangents, out, attrs: None
    _primitive.label = _label
    _primitive.in_windows = windows.rows(_primitive)
    batch_in_front(_primitive, lambda attrs, size: attrs)


def _positions(primitive: Primitive, input: Tensor, dim: int, attrs: Any) -> Tensor:
    if input.dtype.is_complex:
        raise unsupported("sort", input.dtype)
    dim = wrap_dim(dim, input.ndim)
    rows = input.detach().transpose(dim, -1) if input.ndim else input.detach().unsqueeze(0)
    order = apply(primitive, rows if fits(rows) else rows.contiguous(), attrs=attrs).long()
    return order.transpose(dim, -1) if input.ndim else order.squeeze(0)


def stable_order(input: Tensor, dim: int, descending: bool) -> Tensor:
    """The indices that sort along a dim. Equal values keep their order, and NaN is the greatest."""
    return _positions(ORDER, input, dim, bool(descending))


def leading_order(input: Tensor, k: int, dim: int, descending: bool) -> Tensor:
    """The first `k` of `stable_order`, contiguous."""
    return _positions(TOP_K, input, dim, (k, bool(descending))).contiguous()
