"""Sorting, and picking elements by their rank. Every sort is stable, and NaN counts as the greatest value."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from ..._api.export import export
from ..._graph import dtypes
from ..._graph.layout import preserve_format
from ..base.arguments import wrap_dim
from ..base.conversion import laid_out
from ..base.creation import order_like
from ..base.promotion import check_not_complex
from ..base.results import ValuesAndIndices
from ..shape.join import cat
from .ordering import leading_order, stable_order

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export(out=True)
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> Tensor:
    """The indices that sort along a dim. Equal elements keep their order, whatever `stable` says."""
    check_not_complex("argsort", input)
    return laid_out(stable_order(input, dim, descending), order_like(input, preserve_format))


@export(out=True)
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> ValuesAndIndices:
    """The sorted values along a dim, and where each came from."""
    check_not_complex("sort", input)
    order = argsort(input, dim, descending)
    return ValuesAndIndices(laid_out(input.gather(dim, order), order_like(input, preserve_format)), order)


@export(out=True)
def msort(input: Tensor) -> Tensor:
    """The values, sorted along the first dim."""
    return sort(input, 0).values


def length_along(input: Tensor, dim: int) -> int:
    """The size of a dim. A zero-dimensional tensor counts as one element long."""
    dim = wrap_dim(dim, input.ndim)
    return input.shape[dim] if input.ndim else 1


def _top_k_indices(input: Tensor, k: int, dim: int, largest: bool) -> Tensor:
    """A row too long for one binding is halved, and the top `k` of each half are then merged."""
    size = input.shape[dim]
    if 8 * size <= input._executor.binding_bytes or size <= 4 * k:
        return leading_order(input, k, dim, largest)
    low, high = input.chunk(2, dim)
    finalists = cat(
        [_top_k_indices(low, k, dim, largest), _top_k_indices(high, k, dim, largest) + low.shape[dim]], dim
    )
    return finalists.gather(dim, _top_k_indices(input.gather(dim, finalists), k, dim, largest))


@export(out=True)
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The `k` greatest or least values along a dim, always in order, and their indices."""
    check_not_complex("topk", input)
    k, size = operator.index(k), length_along(input, dim)
    if not 0 <= k <= size:
        raise RuntimeError(f"topk: k={k} is out of range for a dimension of size {size}")
    if k == 1 and largest and input.dtype is not dtypes.bool_:  # a reduction costs far less than a sort
        order = input.argmax(dim, keepdim=True)
    else:
        order = (
            _top_k_indices(input.detach(), k, dim, largest)
            if input.ndim
            else stable_order(input, dim, largest)
        )
    return ValuesAndIndices(input.gather(dim, order), order)


def picked(input: Tensor, dim: int, index: Tensor, keepdim: bool) -> ValuesAndIndices:
    """The elements that `index` names, which has size 1 along `dim`."""
    values = input.gather(dim, index)
    return (
        ValuesAndIndices(values, index)
        if keepdim
        else ValuesAndIndices(values.squeeze(dim), index.squeeze(dim))
    )


def checked_length(name: str, input: Tensor, dim: int) -> int:
    """`length_along`, for a function that needs at least one element."""
    size = length_along(input, dim)
    if not size:
        raise IndexError(f"{name}(): cannot reduce over dimension {dim}, which has size zero")
    return size


@export(out=True)
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The `k`th least value along a dim, counting from 1, and its index."""
    k, size = operator.index(k), checked_length("kthvalue", input, dim)
    if not 1 <= k <= size:
        raise RuntimeError(f"kthvalue: k={k} is out of range for a dimension of size {size}")
    order = stable_order(input, dim, False)
    return picked(input, dim, order.narrow(dim, k - 1, 1).contiguous() if input.ndim else order, keepdim)
