"""Copies between PyTorch's memory and the device's, keeping their memory order."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from .._core import Storage, read
from .._executors.interface import Executor
from .._graph import layout as layouts
from .._graph.layout import Shape, contiguous_format
from .._runtime.sources import MemorySource
from .._tensor import Tensor
from ..formats._stored import from_source
from .arguments import DTYPES, TORCH_DTYPES


class Geometry(NamedTuple):
    """A strided view of flat storage."""

    shape: Shape
    strides: Shape
    offset: int = 0

    def over(self, flat: Tensor) -> Tensor:
        return Storage.of(flat).view(layouts.layout_of(self.shape, self.strides), self.offset)


def storage_of(tensor: Tensor) -> tuple[Tensor, Geometry]:
    flat = Storage.of(tensor).flat()
    return flat, Geometry(tensor._layout.shape, tensor._layout.strides, tensor._offset)


class Region(NamedTuple):
    """The range of a PyTorch tensor's storage that is copied to the device."""

    owner: torch.Tensor
    start: int  # in elements
    length: int
    geometry: Geometry

    def memory(self) -> memoryview:
        """Not through `numpy()`, which has no bfloat16, and stops a storage from ever being resized."""
        storage, itemsize = self.owner.untyped_storage(), self.owner.itemsize
        if not self.length:
            return memoryview(bytearray())
        if (self.start + self.length) * itemsize > storage.nbytes():
            raise RuntimeError(
                f"The storage of a tensor of shape {self.geometry.shape} has been freed or shrunk."
            )
        array = ctypes.c_ubyte * (self.length * itemsize)
        return memoryview(array.from_address(storage.data_ptr() + self.start * itemsize)).cast("B")


def region_of(tensor: torch.Tensor, whole_storage: bool = False) -> Region:
    """A tensor that is mostly gaps is packed first, unless an op will look at its whole storage."""
    if tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor():  # its bytes are not its values
        tensor = tensor.clone()
    shape, strides, offset = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    if whole_storage:
        count = tensor.untyped_storage().nbytes() // tensor.itemsize
        return Region(tensor, 0, count, Geometry(shape, strides, offset))
    layout = layouts.layout_of(shape, strides)
    if layout.span > 2 * layout.numel:
        return region_of(tensor.contiguous())
    return Region(tensor, offset, layout.span, Geometry(shape, strides))


def upload_region(region: Region, executor: Executor) -> Tensor:
    source = MemorySource(region.memory().tobytes(), "a tensor")
    return from_source(source, 0, (region.length,), DTYPES[region.owner.dtype], executor.device)


def upload(tensor: torch.Tensor, executor: Executor) -> Tensor:
    region = region_of(tensor)
    return region.geometry.over(upload_region(region, executor))


def laid_out(tensor: Tensor, order: Shape) -> Tensor:
    """The same values, filling a storage with their dims in `order`."""
    layout = layouts.dense_in_order(tensor._layout.shape, order)
    packed = tensor.permute(order)
    if not packed._layout.contiguous or tensor._cell.node.size != layout.numel:
        packed = packed.clone(memory_format=contiguous_format)
    return Geometry(layout.shape, layout.strides).over(packed)


def download(tensor: Tensor, promised: torch.Tensor) -> torch.Tensor:
    """`tensor` must be `laid_out` like the fake tensor `promised`, which gives the strides of size-1 dims."""
    layout = tensor._layout
    axes = zip(layout.shape, layout.strides, promised.stride(), strict=True)
    strides = [given if size == 1 and isinstance(given, int) else own for size, own, given in axes]
    return download_dense(tensor, strides)


def download_dense(tensor: Tensor, strides: Sequence[int]) -> torch.Tensor:
    """`strides` may differ from the tensor's own only for dims of size 1."""
    layout = tensor._layout
    result = torch.empty_strided(layout.shape, strides, dtype=TORCH_DTYPES[tensor.dtype], device="cpu")
    if layout.numel:
        bits = read(Storage.of(tensor).flat(tensor._offset, layout.numel))
        region_of(result).memory()[:] = bits.view(np.uint8).data
    return result
