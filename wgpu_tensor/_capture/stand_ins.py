"""Passes copies in place of sliced arguments, so that slices at every offset share one recording."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .._core import overwrite, wrap
from .._graph.layout import CACHED_LAYOUTS, Layout, layout_of, storage_order
from .._graph.node import Cell
from .._tensor import Tensor
from .calls import Call
from .guard import Guard
from .tracing import Outcome


class Usage(NamedTuple):
    """What a traced call did with the real slices, which tells which of them later calls may copy."""

    only_read: frozenset[int]  # positions among the flattened arguments
    written: Collection[Cell]
    guard: Guard | None

    @classmethod
    def of(cls, call: Call, outcome: Outcome) -> Usage:
        assert outcome.recording is not None
        places = [at for at, each in enumerate(call.leaves) if isinstance(each, Tensor)]
        only_read = frozenset(
            at
            for index, at in enumerate(places)
            if outcome.recording.only_reads(index) and call.leaves[at]._cell not in outcome.addressed
        )
        return cls(only_read, outcome.written, outcome.guard)

    def holds(self, tensors: Sequence[Tensor], floats: Sequence[float]) -> bool:
        return self.guard is None or self.guard.values(tensors, floats) is not None

    def replaceable(self, leaves: Sequence[Any]) -> dict[int, Tensor]:
        slices = {at: leaves[at] for at in self.only_read if is_slice(leaves[at])}
        return {at: each for at, each in slices.items() if each._cell not in self.written}


@lru_cache(CACHED_LAYOUTS)
def _compacted(layout: Layout) -> Layout | None:
    """Shrinks a layout's gaps, but keeps them, since they decide if `reshape` copies. None if it overlaps."""
    strides = [0] * layout.ndim
    old_end = new_end = 1
    for dim in reversed(storage_order(layout)):
        size, stride = layout.shape[dim], layout.strides[dim]
        if size == 1:
            strides[dim] = new_end
        elif stride >= old_end:
            strides[dim] = new_end if stride == old_end else 2 * new_end
            old_end, new_end = stride * size, strides[dim] * size
        elif stride:
            return None
    return layout_of(layout.shape, tuple(strides))


def is_slice(value: Any) -> bool:
    return (
        isinstance(value, Tensor)
        and value.layout is Tensor.layout
        and value.numel() not in (0, value._cell.node.size)
        and not value.requires_grad
        and _compacted(value._layout) is not None
    )


def metadata_without_offset(tensor: Tensor) -> Hashable:
    """The metadata that a slice shares with its copy: no offset or storage size."""
    layout = _compacted(tensor._layout) or tensor._layout
    return layout.shape, layout.strides, tensor.dtype, tensor._executor


def copy_of_slice(view: Tensor) -> Tensor:
    layout = _compacted(view._layout)
    assert layout is not None
    if layout.dense:
        return view.clone()
    copy = wrap(view.new_empty(layout.span)._cell, layout, 0, view.dtype, view._executor)
    overwrite(_without_repeats(copy), _without_repeats(view))
    return copy


def _without_repeats(tensor: Tensor) -> Tensor:
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
