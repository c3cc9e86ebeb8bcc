"""A tensor that is still in its file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._core import adopted, check_storage, holding
from .._executors.registry import DeviceLike, able_to_hold, executor_for
from .._graph import dtypes
from .._graph.block_formats import BlockFormat
from .._graph.dtypes import dtype
from .._graph.layout import contiguous
from .._runtime.sources import ByteSource, MemorySource, check_range
from .._tensor import Tensor

# By the names that safetensors gives them, and GGUF too where it has them.
DTYPES = {
    "BOOL": dtypes.bool_,
    "U8": dtypes.uint8,
    "U16": dtypes.uint16,
    "U32": dtypes.uint32,
    "U64": dtypes.uint64,
    "I8": dtypes.int8,
    "I16": dtypes.int16,
    "I32": dtypes.int32,
    "I64": dtypes.int64,
    "F8_E4M3": dtypes.float8_e4m3fn,
    "F8_E5M2": dtypes.float8_e5m2,
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}


@dataclass(frozen=True)
class StoredTensor:
    source: ByteSource
    offset: int
    shape: tuple[int, ...]
    dtype: dtypes.dtype
    format: BlockFormat | None = None  # if the elements are the bytes of quantized blocks

    @property
    def unpacked_shape(self) -> tuple[int, ...]:
        return (*self.shape[:-1], self.format.columns(self.shape[-1])) if self.format else self.shape

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def split(self, rows: int) -> list[StoredTensor]:
        """Parts of at most that many rows."""
        total, *rest = self.shape
        row_bytes = self.size_bytes // total
        return [
            replace(self, offset=self.offset + start * row_bytes, shape=(min(rows, total - start), *rest))
            for start in range(0, total, rows)
        ]

    def deinterleaved(self, group: int) -> StoredTensor:
        """A copy in memory, with the even rows of each `group` of rows moved ahead of its odd ones."""
        data = np.frombuffer(self.source.read(self.offset, self.size_bytes), np.uint8)
        ordered = data.reshape(self.shape[0] // group, group // 2, 2, -1).swapaxes(1, 2)
        return replace(self, source=MemorySource(ordered.tobytes(), self.source.name), offset=0)

    def load(self, device: DeviceLike) -> Tensor:
        return from_source(self.source, self.offset, self.shape, self.dtype, device)


def from_source(
    source: ByteSource, offset: int, shape: Sequence[int], dtype: dtype, device: DeviceLike = None
) -> Tensor:
    """Streams row-major little-endian elements from a file, with no whole copy on the way to the GPU."""
    layout = contiguous(tuple(shape))
    executor = able_to_hold(dtype, executor_for(device), warn=device is not None)
    length = layout.numel * dtype.itemsize
    check_range(source, offset, length)
    check_storage(layout.numel, dtype, executor)
    data = executor.load(source, offset, length, dtype) if length else np.empty(0, dtype._storage)
    return adopted(holding(data, layout, dtype, executor))
