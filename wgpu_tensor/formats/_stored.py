"""Tensors that are still in their file; and finding and checking those of safetensors files."""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .._devices import DeviceLike, executor_for
from .._graph import dtypes
from .._graph.block_formats import BlockFormat
from .._ops.creation import from_source
from .._runtime.sources import ByteSource
from .._tensor import Tensor
from ._text import LARGEST_TEXT_BYTES, is_count, parse_object, read_json, refuse_lfs_pointer

LENGTH_BYTES = 8
METADATA_KEY = "__metadata__"
DTYPES = {
    "BOOL": dtypes.bool_,
    "U8": dtypes.uint8,
    "I8": dtypes.int8,
    "I16": dtypes.int16,
    "I32": dtypes.int32,
    "I64": dtypes.int64,
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}
_MOST_DIMS = 64
# Nothing that a path or a URL gives a meaning to, so a shard always lies beside its index.
_SHARD_NAME = re.compile(r"[^/\\:%?#\x00-\x1f]+\.safetensors")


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

    def load(self, device: DeviceLike) -> Tensor:
        target = executor_for(device)
        if self.dtype is dtypes.float64 and target.is_gpu:
            return self.load("cpu").float().to(target.device)
        return from_source(self.source, self.offset, self.shape, self.dtype, target.device)


def list_file(source: ByteSource) -> dict[str, StoredTensor]:
    header, data_start = _read_header(source)
    header.pop(METADATA_KEY, None)
    tensors = {name: _locate(source, data_start, name, entry) for name, entry in header.items()}

    # Overlaps would let a small file ask for any amount of memory.
    end = data_start
    for name, tensor in sorted(tensors.items(), key=lambda item: (item[1].offset, item[1].size_bytes)):
        if tensor.offset != end:
            problem = "overlaps another" if tensor.offset < end else "follows a gap"
            raise ValueError(f"{source.name} is damaged: tensor {name!r} {problem}.")
        end += tensor.size_bytes
    if end > source.size:
        raise truncated(source, end)
    if end < source.size:
        raise ValueError(f"{source.name} is damaged: {source.size - end:,} bytes follow its last tensor.")
    return tensors


def truncated(source: ByteSource, needed: int) -> ValueError:
    return ValueError(
        f"{source.name} is truncated: it has {source.size:,} bytes, and needs {needed:,}. Download it again."
    )


def _read_header(source: ByteSource) -> tuple[dict[str, Any], int]:
    refuse_lfs_pointer(source)
    if source.size <= LENGTH_BYTES:
        raise ValueError(f"{source.name} is truncated: it has only {source.size} bytes. Download it again.")
    opening = source.read(0, LENGTH_BYTES + 1)
    if not opening.endswith(b"{"):
        raise ValueError(f"{source.name} is not a safetensors file: it starts with {opening!r}.")
    length = int.from_bytes(opening[:LENGTH_BYTES], "little")
    if length > LARGEST_TEXT_BYTES:
        raise ValueError(
            f"{source.name} claims a header of {length:,} bytes, and the limit is {LARGEST_TEXT_BYTES:,}."
        )
    if LENGTH_BYTES + length > source.size:
        raise truncated(source, LENGTH_BYTES + length)
    header = parse_object(source.read(LENGTH_BYTES, length), f"The header of {source.name}")
    return header, LENGTH_BYTES + length


def _locate(source: ByteSource, data_start: int, name: str, entry: object) -> StoredTensor:
    subject = f"{source.name}: tensor {name!r}"
    match entry:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [begin, end]} if len(
            shape
        ) <= _MOST_DIMS and all(map(is_count, [*shape, begin, end])):
            if code not in DTYPES:
                raise ValueError(
                    f"{subject} has the unsupported dtype {code!r}; supported: {', '.join(DTYPES)}."
                )
            tensor = StoredTensor(source, data_start + begin, tuple(shape), DTYPES[code])
            if end - begin != tensor.size_bytes:
                raise ValueError(f"{subject} has offsets {begin} to {end}, which do not fit {code} {shape}.")
            return tensor
    raise ValueError(f"{subject} needs a valid dtype, shape and data_offsets, but is {reprlib.repr(entry)}.")


def read_index(index: ByteSource) -> dict[str, str]:
    """The name of the shard that holds each tensor."""
    shard_of = read_json(index).get("weight_map")
    if not isinstance(shard_of, dict):
        raise ValueError(f"{index.name} has no 'weight_map' object, so it is not an index of shards.")
    for shard in shard_of.values():
        if not (isinstance(shard, str) and _SHARD_NAME.fullmatch(shard)):
            raise ValueError(
                f"{index.name} names the shard {shard!r}, not a .safetensors file in its own folder."
            )
    return shard_of


def list_shards(index: ByteSource, open_shard: Callable[[str], ByteSource]) -> dict[str, StoredTensor]:
    shard_of = read_index(index)
    contents = {shard: list_file(open_shard(shard)) for shard in dict.fromkeys(shard_of.values())}
    for name, shard in shard_of.items():
        if name not in contents[shard]:
            raise ValueError(f"{index.name} places tensor {name!r} in {shard}, which does not hold it.")
    return {name: contents[shard][name] for name, shard in shard_of.items()}
