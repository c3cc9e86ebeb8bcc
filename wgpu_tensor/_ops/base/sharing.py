"""Tensors on "cpu" that share the memory of an array or a buffer."""

from __future__ import annotations

from array import array as PackedNumbers
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..._api.export import export
from ..._core import Storage, adopted, holding, is_tensor
from ..._executors.registry import CPU, DeviceLike, executor_for, is_default_set
from ..._graph import dtypes
from ..._graph.dtypes import dtype
from ..._graph.host import Array
from ..._graph.layout import Layout, contiguous, layout_of
from .creation import as_dtype, tensor

if TYPE_CHECKING:
    from ..._tensor import Tensor


def over_memory(flat: Array, layout: Layout, of: dtype) -> Tensor:
    """A view of flat stored bits, which refuses writes if they do."""
    storage = Storage.of(holding(flat, contiguous(flat.shape), of, CPU))
    storage.cell.frozen = not flat.flags.writeable
    return storage.view(layout)


def _obstacle_to_sharing(array: Array) -> str | None:
    if not array.dtype.isnative:
        return "another byte order than this machine's"
    steps = [stride for stride, size in zip(array.strides, array.shape, strict=True) if size > 1]
    if array.size and any(stride < 0 or stride % array.itemsize for stride in steps):
        return "a stride that is negative, or no multiple of its element size"
    return None


@export()
def from_numpy(ndarray: Array) -> Tensor:
    """A "cpu" tensor that shares the array's memory. It is uploaded whenever it meets one on a GPU."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    array, of = np.asarray(ndarray), dtypes.of_numpy(ndarray.dtype)
    if obstacle := _obstacle_to_sharing(array):
        raise ValueError(f"from_numpy cannot share an array that has {obstacle}. Use tensor(), which copies.")
    strides = tuple(max(stride, 0) // array.itemsize for stride in array.strides)
    # NumPy gives an empty array strides of 0, with which it could not be viewed as another dtype.
    layout = layout_of(array.shape, strides) if array.size else contiguous(array.shape)
    flat = as_strided(array, (layout.span if array.size else 0,), (array.itemsize,))
    return adopted(over_memory(flat, layout, of))


@export()
def frombuffer(
    buffer: Any, *, dtype: dtype, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A "cpu" tensor that shares `count` elements of a buffer, from `offset` bytes on."""
    flat = np.frombuffer(buffer, dtype._storage, count, offset)
    if not flat.size:
        raise ValueError("frombuffer: the buffer, or the part of it that is asked for, is empty")
    return adopted(over_memory(flat, contiguous(flat.shape), dtype)).requires_grad_(requires_grad)


@export()
def as_tensor(data: Any, dtype: dtype | None = None, device: DeviceLike = None) -> Tensor:
    """`data` itself, or `from_numpy` of an array, unless another dtype or a GPU is asked for. Else a copy."""
    if is_tensor(data):
        return data.to(device, dtype)
    may_stay = (device is None and not is_default_set()) or executor_for(device) is CPU
    is_shareable = isinstance(data, np.ndarray) and not _obstacle_to_sharing(data)
    if may_stay and is_shareable and (dtype is None or as_dtype(dtype) is dtypes.of_numpy(data.dtype)):
        return from_numpy(data)
    return tensor(data, dtype=dtype, device=device)


@export()
def asarray(
    obj: Any,
    *,
    dtype: dtype | None = None,
    device: DeviceLike = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor`, which also reads raw buffers and storages, and can be told always or never to copy."""
    if isinstance(obj, bytes | bytearray | memoryview | PackedNumbers):
        obj = frombuffer(obj, dtype=dtype or dtypes.default())
    elif hasattr(obj, "untyped"):
        obj = obj._flat.view(dtype or dtypes.default())
    result = as_tensor(obj, dtype, device)
    is_shared = result is obj or (
        isinstance(obj, np.ndarray) and result.is_cpu and np.may_share_memory(obj, result._cell.node.data)
    )
    if copy is False and not is_shared:
        raise ValueError("asarray: copy=False needs a tensor, array or buffer of that dtype and device")
    result = result.clone() if copy and is_shared else result
    if requires_grad in (None, result.requires_grad):
        return result
    return result.requires_grad_() if requires_grad else result.detach()
