"""Makes sparse tensors from indices and values, which it checks, and from pickles."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import is_tensor, on_one_device
from .._executors.registry import DeviceLike
from .._graph import dtypes
from .._graph.layout import Size, layout
from .._ops.base.conversion import moved
from .._ops.base.creation import tensor, zeros
from .._ops.base.sharing import as_tensor
from .._ops.indexing.gathering import IndexOutOfRange
from .._ops.shape.join import stack
from .._tensor import Tensor
from . import _indices
from ._tensor import COO, CSC, CSR, Entries, SparseTensor, implements, unsupported

_MOST_ELEMENTS = 2**63 - 1  # so that a position in row-major order is an int64


def _dense(name: str, data: Any) -> Any:
    if isinstance(data, SparseTensor):
        raise TypeError(f"{name} must be dense, but is a sparse tensor")
    return data


def _values_beside(indices: Any, values: Any, dtype: dtypes.dtype | None, device: DeviceLike) -> Tensor:
    """The values, on the device of the result."""
    if device is None and is_tensor(indices) and not is_tensor(values):
        device = indices.device
    found = as_tensor(_dense("values", values), dtype, device)
    if device is None and is_tensor(indices) and indices.is_cuda and found.dtype in indices._executor.dtypes:
        found, _ = on_one_device((found, indices))
    return found.view(found.shape or 1)


def _index_tensor(name: str, data: Any) -> Tensor:
    found = data if is_tensor(_dense(name, data)) else tensor(np.asarray(data), device="cpu")
    if dtypes.is_differentiable(found.dtype) and not bool((found == found.trunc()).all()):
        raise TypeError(f"{name} must be whole numbers, but some of these {found.dtype} values are not")
    return found.detach() if found.dtype is dtypes.int32 else found.detach().long()


def _on_host(index: Tensor, read_back: bool) -> Any:
    """The indices as an array, or None if they are not to be read."""
    is_known = index._level is None and isinstance(index._cell.node.data, np.ndarray)
    return index.numpy() if (is_known or read_back) and not index.is_meta else None


def _checked_by_kernel(index: Tensor, is_bad: Tensor) -> Tensor:
    """`index`, by way of a gather that is out of range where `is_bad`, so that the next read-back raises."""
    return index + index.new_zeros(1).index_select(0, is_bad.any().long().view(1))


def _in_range(index: Tensor, dim: int, size: int, read_back: bool) -> Tensor:
    if not index.numel():
        return index.long()
    known = _on_host(index, read_back)
    if known is None:
        index = index.long()
        return _checked_by_kernel(index, (index < 0) | (index >= size))
    for extreme in (int(known.min()), int(known.max())):
        if not 0 <= extreme < size:
            raise IndexOutOfRange(f"sparse index {extreme} is out of range for dim {dim}, of size {size}")
    return index.long()


def _extent(index: Tensor) -> int:
    """The least size that holds these indices."""
    return max(int(_on_host(index, True).max()) + 1, 0) if index.numel() else 0


def _shape(size: Sequence[int], sparse_dim: int, values: Tensor) -> Size:
    shape = Size(map(operator.index, size))
    if min(shape, default=0) < 0 or math.prod(shape) > _MOST_ELEMENTS:
        raise RuntimeError(f"size {tuple(shape)} is negative, or has more than 2**63 - 1 elements")
    if len(shape) != sparse_dim + values.ndim - 1 or shape[sparse_dim:] != values.shape[1:]:
        raise RuntimeError(
            f"size {tuple(shape)} does not fit indices for {sparse_dim} dims and values of shape "
            f"{tuple(values.shape)}: it needs a size for each of those, and then {tuple(values.shape[1:])}"
        )
    return shape


def _check_count(count: int, values: Tensor) -> None:
    if count != len(values):
        raise RuntimeError(f"there are indices for {count} entries, but values for {len(values)}")


def _finished(entries: Entries, requires_grad: bool) -> Tensor:
    made = SparseTensor(entries)
    return made.requires_grad_() if requires_grad else made


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    device: DeviceLike = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A sparse tensor with `values[k]` at `indices[:, k]`. Values at one index add up.

    Without `size`, it is just large enough. With only a size, it has no entries. An index out of range that
    only the GPU knows raises at the next read-back, or at once with `check_invariants`.
    """
    if values is None:
        if (size is None) == (indices is None):
            raise TypeError("sparse_coo_tensor takes indices and values, or else only a size")
        size = indices if size is None else size
        indices, values = np.zeros((len(size), 0), np.int64), zeros(0, dtype=dtype, device=device)
    values = _values_beside(indices, values, dtype, device)
    indices = _index_tensor("indices", indices)
    if indices.ndim != 2:
        raise RuntimeError(f"indices must have shape (sparse dims, entries), but got {tuple(indices.shape)}")
    _check_count(indices.shape[1], values)
    shape = _shape(
        [*map(_extent, indices), *values.shape[1:]] if size is None else size, len(indices), values
    )
    rows = [_in_range(row, dim, shape[dim], bool(check_invariants)) for dim, row in enumerate(indices)]
    if is_coalesced and rows and (known := _on_host(indices, bool(check_invariants))) is not None:
        places = _indices.positions(tensor(known, dtype=dtypes.int64, device="cpu"), shape)
        if (places[1:] <= places[:-1]).any():
            raise RuntimeError("is_coalesced is set, but the indices repeat or are not in row-major order")
    indices = stack(rows) if rows else indices.long()
    return _finished(Entries(indices, values, shape, bool(is_coalesced)), requires_grad)


def _checked_starts(name: str, starts: Tensor, count: int, read_back: bool) -> Tensor:
    known = _on_host(starts, read_back)
    if known is None:
        is_bad = (starts[0] != 0) | (starts[-1] != count) | (starts[1:] < starts[:-1]).any()
        return _checked_by_kernel(starts.long(), is_bad)
    if known[0] != 0 or known[-1] != count or (known[1:] < known[:-1]).any():
        raise RuntimeError(
            f"{name} must start at 0, never decrease, and end at {count}, the number of entries"
        )
    return starts.long()


def _compressed_tensor(
    of: layout, starts: Any, others: Any, values: Tensor, size: Sequence[int] | None, read_back: bool
) -> Entries:
    names = ("crow_indices", "col_indices") if of is CSR else ("ccol_indices", "row_indices")
    starts, others = map(_index_tensor, names, (starts, others))
    if starts.ndim > 1 and others.ndim > 1:
        raise unsupported(f"A batch of matrices in layout {of}")
    if starts.ndim != 1 or others.ndim != 1 or not len(starts):
        raise RuntimeError(
            f"{names[0]} and {names[1]} must be vectors, the first not empty, but have shapes "
            f"{tuple(starts.shape)} and {tuple(others.shape)}"
        )
    _check_count(len(others), values)
    dim, step = (0, 1) if of is CSR else (1, -1)
    if size is None:
        size = [*[len(starts) - 1, _extent(others)][::step], *values.shape[1:]]
    shape = _shape(size, 2, values)
    if len(starts) != shape[dim] + 1:
        raise RuntimeError(f"size {tuple(shape)} needs {shape[dim] + 1} {names[0]}, but got {len(starts)}")
    index_dtype = others.dtype
    starts = moved(_checked_starts(names[0], starts, len(values), read_back), values._executor, None)
    others = moved(_in_range(others, 1 - dim, shape[1 - dim], read_back), values._executor, None)
    indices = stack([_indices.decompressed(starts, len(values)), others][::step])
    return Entries(indices, values, shape, False, of, index_dtype)


def sparse_csr_tensor(
    crow_indices: Any,
    col_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    device: DeviceLike = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """A sparse matrix whose row `r` has the entries from `crow_indices[r]` up to `crow_indices[r + 1]`.

    A row's columns may come in any order, and may repeat. The rest is as for `sparse_coo_tensor`.
    """
    values = _values_beside(col_indices, values, dtype, device)
    entries = _compressed_tensor(CSR, crow_indices, col_indices, values, size, bool(check_invariants))
    return _finished(entries, requires_grad)


def sparse_csc_tensor(
    ccol_indices: Any,
    row_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    device: DeviceLike = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """`sparse_csr_tensor`, column by column."""
    values = _values_beside(row_indices, values, dtype, device)
    entries = _compressed_tensor(CSC, ccol_indices, row_indices, values, size, bool(check_invariants))
    return _finished(entries, requires_grad)


def stored_form(input: SparseTensor) -> tuple[str, tuple[Any, ...]]:
    """The layout's name and the data, as PyTorch's checkpoints hold them."""
    data = *input._named_indices().values(), input._values(), input.shape
    return str(input.layout), (*data, input.is_coalesced()) if input.is_sparse else data


def rebuild_sparse_tensor_v1(layout: Any, data: tuple[Any, ...], requires_grad: bool = False) -> Tensor:
    """The reverse of `stored_form`, with every index checked. A new format gets a function of its own."""
    options: dict[str, Any] = {"requires_grad": requires_grad, "check_invariants": True}
    if str(layout) == str(COO):  # older checkpoints do not say whether it is coalesced
        return sparse_coo_tensor(*data[:3], is_coalesced=any(data[3:]), **options)
    if str(layout) not in (str(CSR), str(CSC)):
        raise NotImplementedError(f"Tensors of layout {layout} are not implemented.")
    return (sparse_csr_tensor if str(layout) == str(CSR) else sparse_csc_tensor)(*data, **options)


@implements("__reduce_ex__")
def _pickled(input: SparseTensor) -> tuple[Any, ...]:
    return rebuild_sparse_tensor_v1, (*stored_form(input), input.requires_grad), vars(input) or None
