"""The argsort and top-k primitives, on which sorts, medians and `unique` are built."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..._core import apply, chunks, fits
from ..._core.rules import batch_in_front, no_tangent
from ..._graph.attributes import TopK
from ..._graph.dtypes import int32
from ..._graph.primitives import (
    Primitive,
    Rules,
    row_major,
    same_shape,
)
from ..base.arguments import wrap_dim
from ..base.promotion import unsupported

if TYPE_CHECKING:
    from ..._tensor import Tensor

_RULES = Rules(vjp=[None], jvp=no_tangent, batch=batch_in_front(), in_chunks=chunks.WHOLE_ROWS)

# The positions that sort each row stably. attrs: whether descending.
ORDER = Primitive("order", same_shape, lambda first, last, attrs: int32, **_RULES | {"label": "sort"})
# The first k of those. attrs: a `TopK`.
TOP_K = Primitive(
    "top_k",
    lambda operands, attrs: row_major((*operands[0].shape[:-1], attrs.k), operands, attrs),
    lambda first, last, attrs: int32,
    **_RULES | {"label": "topk"},
)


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
    return _positions(TOP_K, input, dim, TopK(k, bool(descending))).contiguous()
