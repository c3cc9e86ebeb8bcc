"""Operators that find elements by their rank. Among equals, the earlier comes first."""

from __future__ import annotations

from collections.abc import Callable

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._registry import operator


def _declare_position(name: str, find: Callable[..., Tensor]) -> None:
    @operator(name)
    def position(data: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return data.shape[axis] - 1 - find(data.flip(axis), axis, bool(keepdims))
        return find(data, axis, bool(keepdims))


_declare_position("ArgMax", torch.argmax)
_declare_position("ArgMin", torch.argmin)


@operator("TopK")
def top_k(x: Tensor, k: int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Tensor, ...]:
    """Always sorts, since `sorted=0` allows any order."""
    return tuple(each.narrow(axis, 0, k) for each in x.sort(dim=axis, descending=bool(largest), stable=True))


@operator("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    values, inverse, counts = torch.unique(x, return_inverse=True, return_counts=True, dim=axis)
    inverse = inverse.flatten()
    places = torch.arange(len(inverse), device=x.device)
    firsts = torch.full_like(counts, len(inverse)).scatter_reduce(0, inverse, places, "amin")
    if sorted:
        return values, firsts, inverse, counts
    firsts, order = firsts.sort()
    return values.index_select(axis or 0, order), firsts, order.argsort()[inverse], counts[order]
