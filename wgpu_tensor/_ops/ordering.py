"""The permutation that sorts, on which everything to do with order rests."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._core import apply, fits
from .._graph.primitives import ORDER
from . import windows
from .arguments import wrap_dim
from .promotion import unsupported
from .rules import batch_in_front

if TYPE_CHECKING:
    from .._tensor import Tensor

ORDER.vjp = (None,)
ORDER.jvp = lambda operands, tangents, out, attrs: None
ORDER.label = "sort"
ORDER.in_windows = windows.rows(ORDER)
batch_in_front(ORDER, lambda descending, size: descending)


def stable_order(input: Tensor, dim: int, descending: bool) -> Tensor:
    """The indices that sort along a dim. Equal values keep their order, and NaN is the greatest."""
    if input.dtype.is_complex:
        raise unsupported("sort", input.dtype)
    dim = wrap_dim(dim, input.ndim)
    rows = input.detach().transpose(dim, -1) if input.ndim else input.detach().unsqueeze(0)
    order = apply(ORDER, rows if fits(rows) else rows.contiguous(), attrs=bool(descending)).long()
    return order.transpose(dim, -1) if input.ndim else order.squeeze(0)
