"""Conversions between layouts, dtypes and devices, with copies and transposes."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from .._core.autograd.tape import is_tracked
from .._graph import layout as layouts
from .._ops.base.arguments import wrap_dim
from .._ops.base.conversion import moved
from .._ops.shape.join import cat
from .._tensor import Tensor
from . import _indices
from ._tensor import COO, CSC, CSR, Entries, SparseTensor, implements, unsupported

# Layouts


@implements("to_dense")
def to_dense(self: SparseTensor, dtype: Any = None, *, masked_grad: bool = True) -> Tensor:
    indices, values, shape, *_ = self._entries
    places = _indices.positions(indices, shape)
    return _indices.group_sums(values, places, math.prod(shape[: len(indices)])).view(shape).to(dtype=dtype)


def _nonzero_entries(dense: Tensor, sparse_dim: int) -> Entries:
    if not min(1, dense.ndim) <= sparse_dim <= dense.ndim:
        raise RuntimeError(f"to_sparse: a tensor of {dense.ndim} dims cannot have {sparse_dim} sparse dims")
    is_stored = dense != 0
    if sparse_dim < dense.ndim:
        is_stored = is_stored.flatten(sparse_dim).any(-1)
    indices = is_stored.nonzero().t()
    return Entries(indices, _sampled(dense, indices), dense.shape, True)


@implements("to_sparse")
def to_sparse(
    self: Tensor,
    sparse_dim: int | None = None,
    *,
    layout: layouts.layout | None = None,
    blocksize: Any = None,
    dense_dim: int | None = None,
) -> Tensor:
    wanted = layout or COO
    if wanted not in (COO, CSR, CSC) or blocksize is not None:
        raise RuntimeError(f"to_sparse: the layout must be {COO}, {CSR} or {CSC}, with no blocksize")
    if sparse_dim is None and dense_dim is not None:
        sparse_dim = self.ndim - dense_dim
    if not isinstance(self, SparseTensor):
        return SparseTensor(
            _nonzero_entries(self, self.ndim if sparse_dim is None else sparse_dim).in_layout(wanted)
        )
    if sparse_dim not in (None, self.sparse_dim()):
        raise unsupported("Changing the number of sparse dims")
    return self if wanted is self.layout else SparseTensor(self._entries.in_layout(wanted))


def _to_layout(wanted: layouts.layout, self: SparseTensor, dense_dim: int | None = None) -> Tensor:
    return to_sparse(self, layout=wanted, dense_dim=dense_dim)


for _layout in (COO, CSR, CSC):
    implements(f"to_{_layout.name}")(partial(_to_layout, _layout))


def _sampled(dense: Tensor, indices: Tensor) -> Tensor:
    """The slices of `dense` at the indices. A dim of size 1 is broadcast, without being expanded."""
    count = indices.shape[1]
    if not len(indices):
        return dense.unsqueeze(0).expand(count, *dense.shape).clone()
    rows = [
        row if size != 1 else row.new_zeros(count) for row, size in zip(indices, dense.shape, strict=False)
    ]
    return dense[tuple(rows)]


def values_at(source: Tensor, pattern: Entries) -> Tensor:
    """What `source` holds at each entry of `pattern`. If dense, it need only broadcast to that shape."""
    if not isinstance(source, SparseTensor):
        source = source[(None,) * (len(pattern.shape) - source.ndim)]
        if not is_tracked(source):  # an expanded view may be far too large to copy
            source = source[
                tuple(slice(None if step else 1) for step in source.stride()[: pattern.sparse_dim])
            ]
        return _sampled(source, pattern.indices)
    indices, values, shape, *_ = source._entries.coalesced()
    places = _indices.looked_up(pattern.indices, indices, shape)
    return cat([values, values.new_zeros(1, *values.shape[1:])]).index_select(0, places)


def check_alike(name: str, left: Tensor, right: Tensor) -> None:
    if left.shape != right.shape:
        raise RuntimeError(f"{name}: the shapes {tuple(left.shape)} and {tuple(right.shape)} must be equal")
    if left.sparse_dim() != right.sparse_dim() and layouts.layout.strided not in (left.layout, right.layout):
        raise RuntimeError(
            f"{name}: one tensor has {left.sparse_dim()} sparse dims, and the other {right.sparse_dim()}"
        )


@implements("sparse_mask")
def sparse_mask(self: Tensor, mask: Tensor) -> Tensor:
    if not isinstance(mask, SparseTensor):
        raise RuntimeError("sparse_mask: the mask must be a sparse tensor")
    check_alike("sparse_mask", self, mask)
    pattern = mask._entries
    return mask._with_values(values_at(self, pattern))


# Dtypes, devices and copies


def _convert(name: str, self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    def dense(tensor: Any) -> Any:
        return tensor._entries.values if isinstance(tensor, SparseTensor) else tensor

    values = dense(self)
    converted = getattr(values, name)(*map(dense, args), **{key: dense(each) for key, each in kwargs.items()})
    if converted is values:
        return self
    return self._with_values(converted) if isinstance(self, SparseTensor) else converted


for _name in """
    bfloat16 bool byte cdouble cfloat char cpu cuda double float half int long short to type_as
""".split():  # noqa: SIM905
    implements(_name)(partial(_convert, _name))


@implements("detach")
def _detach(input: SparseTensor) -> Tensor:
    return input._with_values(input._values())


@implements("detach_")
def _detach_in_place(self: SparseTensor) -> Tensor:
    self._hold(self._entries._replace(values=self._values()))
    return self


def _cloned(entries: Entries) -> Entries:
    return entries._replace(indices=entries.indices.clone(), values=entries.values.clone())


@implements("clone")
def _clone(input: SparseTensor, *, memory_format: Any = None) -> Tensor:
    return SparseTensor(_cloned(input._entries))


@implements("copy_")
def _copy(self: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    if not isinstance(self, SparseTensor) or not isinstance(src, SparseTensor):
        raise unsupported("copy_ to or from a dense tensor")
    check_alike("copy_", self, src)
    entries = src._entries if src.layout is self.layout else src._entries.in_layout(self.layout)
    values = moved(entries.values, self._executor, self.dtype)
    return self._replace_entries(_cloned(entries._replace(values=values)))


def _no_entries(like: SparseTensor, **options: Any) -> Entries:
    entries = like._entries
    values = entries.values.new_zeros(0, *entries.values.shape[1:], **options)
    return entries._replace(indices=entries.indices.new_zeros(entries.sparse_dim, 0), values=values)


@implements("zeros_like", "empty_like")
def _zeros_like(
    input: SparseTensor, *, requires_grad: bool = False, layout: Any = None, **options: Any
) -> Tensor:
    options.pop("memory_format", None)
    made = SparseTensor(_no_entries(input, **options))
    converted = (
        made.to_dense() if layout is layouts.layout.strided else to_sparse(made, layout=layout or made.layout)
    )
    return converted.requires_grad_(requires_grad)


@implements("zero_")
def _zero(self: SparseTensor) -> Tensor:
    return self._replace_entries(_no_entries(self))


# Transposes


@implements("transpose")
def _transpose(input: SparseTensor, dim0: int, dim1: int) -> Tensor:
    first, second = sorted(wrap_dim(dim, input.ndim) for dim in (dim0, dim1))
    if first < input.sparse_dim() <= second and first != second:
        raise unsupported("Swapping a sparse dim with a dense one")
    return SparseTensor(input._entries if first == second else input._entries.transposed(first, second))


@implements("t")
def _t(input: SparseTensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with at most 2 dims, but got {input.ndim}")
    return _transpose(input, 0, -1)
