"""Sorts, groups and looks up indices: dense int64 matrices, with a column for each entry of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from .._core import widened
from .._graph.dtypes import bool_
from .._ops.base.creation import arange
from .._ops.indexing.gathering import flat_nonzero
from .._ops.indexing.searching import searchsorted
from .._ops.shape.join import cat
from .._tensor import Tensor


def positions(indices: Tensor, shape: Sequence[int]) -> Tensor:
    """Where each entry lies in the row-major order of the leading dims of `shape`."""
    found = indices.new_zeros(indices.shape[1])
    for index, size in zip(indices, shape, strict=False):
        found = found * size + index
    return found


def grouped(indices: Tensor, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Numbers the distinct indices in row-major order. Gives each entry's number, and an entry of each.

    How many there are is read back.
    """
    if not indices.shape[1]:
        return indices.new_zeros(0), indices.new_zeros(0)
    ordered, order = positions(indices, shape).sort(stable=True)
    is_first = cat([ordered.new_ones(1, dtype=bool_), ordered[1:] != ordered[:-1]])
    groups = order.new_empty(order.shape).scatter(0, order, is_first.cumsum(0) - 1)
    return groups, order.index_select(0, flat_nonzero(is_first))


def group_sums(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Adds each row of `values` to the row that `groups` names, among `count` rows of zeros."""
    wide = widened(values)
    return wide.new_zeros(count, *values.shape[1:]).index_add(0, groups, wide).to(values.dtype)


def looked_up(wanted: Tensor, among: Tensor, shape: Sequence[int]) -> Tensor:
    """Which of the coalesced indices `among` each wanted one is. For one that is absent, their count."""
    sought, present = positions(wanted, shape), positions(among, shape)
    count = len(present)
    if not count:
        return sought.new_zeros(sought.shape)
    places = searchsorted(present, sought).clamp_max(count - 1)
    return places.where(present.index_select(0, places) == sought, count)


def compressed(ordered: Tensor, size: int) -> Tensor:
    """Where the run of each number below `size` starts in a sorted vector, and where the last one ends."""
    return searchsorted(ordered.contiguous(), arange(size + 1, device=ordered.device))


def decompressed(starts: Tensor, count: int) -> Tensor:
    """The reverse of `compressed`, for a vector of `count` numbers."""
    return searchsorted(starts[1:], arange(count, device=starts.device), right=True)
