"""Sums and softmax over the entries that a sparse tensor stores."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .._core import widened
from .._graph import dtypes
from .._graph.layout import Size
from .._ops.base.arguments import wrap_dim, wrap_dims
from .._ops.shape.join import cat
from .._tensor import Tensor
from . import _indices
from ._tensor import Entries, SparseTensor, implements, unsupported


def _entries_of(name: str, input: Tensor, dtype: dtypes.dtype | None) -> Entries:
    if not isinstance(input, SparseTensor):
        raise NotImplementedError(f"sparse.{name} takes a sparse tensor. For a dense one, use torch.{name}.")
    return input._entries._replace(values=input._entries.values.to(dtype=dtype))


def _without(entries: Entries, dims: Sequence[int]) -> tuple[Tensor, Size]:
    """The indices and the shape, less some dims."""
    kept = [entries.indices[dim : dim + 1] for dim in range(entries.sparse_dim) if dim not in dims]
    shape = Size(size for dim, size in enumerate(entries.shape) if dim not in dims)
    return cat(kept) if kept else entries.indices[:0], shape


def sum(input: Tensor, dim: int | Sequence[int] | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """The sum over some dims, by default all. It is dense if no sparse dim is left, and otherwise COO."""
    entries = _entries_of("sum", input, dtype)
    if dim is None or not (dims := wrap_dims(dim, input.ndim)) or not input.ndim:
        return entries.values.sum(dtype=dtype)
    # A dim of size 1 is always summed too, so that integers widen as they do in any sum.
    dense_dims = [each - entries.sparse_dim + 1 for each in dims if each >= entries.sparse_dim]
    values = entries.values.unsqueeze(-1).sum([*dense_dims, -1], dtype=dtype)
    indices, shape = _without(entries, dims)
    if not len(indices):
        return values.sum(0, dtype=dtype)
    return SparseTensor(Entries(indices, values, shape).coalesced())


@implements("sum")
def _sum(
    input: SparseTensor,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    if not keepdim:
        return sum(input, dim, dtype)
    if input.dense_dim():
        raise unsupported("sum with keepdim, where there are dense dims,")
    entries = _entries_of("sum", input, dtype)
    dims = (dim is not None and wrap_dims(dim, input.ndim)) or range(input.ndim)
    indices = entries.indices.clone()
    indices[list(dims)] = 0
    shape = Size(1 if at in dims else size for at, size in enumerate(input.shape))
    values = entries.values.unsqueeze(-1).sum(-1, dtype=dtype)
    return SparseTensor(Entries(indices, values, shape).in_layout(entries.layout, entries.index_dtype))


def _normalized(name: str, input: Tensor, dim: int, dtype: dtypes.dtype | None) -> Tensor:
    given = _entries_of(name, input, dtype)
    if not given.values.is_floating_point():
        raise unsupported(f"{name} of {given.values.dtype}")
    entries, dim = given.coalesced(), wrap_dim(dim, input.ndim)
    if dim >= entries.sparse_dim:
        result = getattr(entries.values, name)(dim - entries.sparse_dim + 1)
    else:
        groups, firsts = _indices.grouped(*_without(entries, [dim]))
        values = widened(entries.values)
        spread = groups.view(-1, *[1] * (values.ndim - 1)).expand(values.shape)
        peaks = values.new_full((len(firsts), *values.shape[1:]), -math.inf)
        shifted = values - peaks.scatter_reduce(0, spread, values.detach(), "amax").index_select(0, groups)
        totals = _indices.group_sums(shifted.exp(), groups, len(firsts)).index_select(0, groups)
        result = shifted.exp() / totals if name == "softmax" else shifted - totals.log()
    entries = entries._replace(values=result.to(given.values.dtype))
    return SparseTensor(entries.in_layout(given.layout, given.index_dtype))


def softmax(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """Softmax along a dim, over the stored entries alone: the others count as minus infinity."""
    return _normalized("softmax", input, dim, dtype)


def log_softmax(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The logarithm of `softmax`, at the stored entries."""
    return _normalized("log_softmax", input, dim, dtype)
