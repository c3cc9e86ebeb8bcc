"""Reads and checks the header of a safetensors file, and the index of a model in several such files."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Callable
from typing import Any

from .._runtime.sources import ByteSource
from ._refusals import not_a, refuse_lfs_pointer, truncated
from ._stored import DTYPES, StoredTensor
from ._text import LARGEST_TEXT_BYTES, is_count, parse_object, read_json

LENGTH_BYTES = 8
METADATA_KEY = "__metadata__"
_MOST_DIMS = 64
# Nothing that a path or a URL gives a meaning to, so a shard always lies beside its index.
_SHARD_NAME = re.compile(r"[^/\\:%?#\x00-\x1f]+\.safetensors")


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


def _read_header(source: ByteSource) -> tuple[dict[str, Any], int]:
    refuse_lfs_pointer(source)
    if source.size <= LENGTH_BYTES:
        raise ValueError(f"{source.name} is truncated: it has only {source.size} bytes. Download it again.")
    opening = source.read(0, LENGTH_BYTES + 1)
    if not opening.endswith(b"{"):
        raise not_a("a safetensors file", source)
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
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [begin, end]} if (
            len(shape) <= _MOST_DIMS and all(map(is_count, [*shape, begin, end]))
        ):  # fmt: skip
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
