"""Reads and checks the header of a GGUF file: its metadata, and where its tensors lie."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from .._graph import dtypes
from .._graph.block_formats import FORMATS
from .._runtime.sources import ByteSource
from ._refusals import not_a, opening_of, refuse_lfs_pointer, truncated
from ._stored import DTYPES, StoredTensor
from ._text import LARGEST_TEXT_BYTES, is_count

MAGIC = b"GGUF"
_VERSIONS = (2, 3)
_DEFAULT_ALIGNMENT = 32
_READ_AHEAD_BYTES = 1 << 20
_MOST_VALUES = 1 << 22  # in a whole header; the largest vocabularies take a third of it
_DEEPEST_ARRAY = 8
_MOST_DIMS = 4
_unpack_length = struct.Struct("<Q").unpack_from

# By their numbers in the file: the `struct` codes of the values' types, and the names of the tensors' types.
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_TENSOR_TYPES = {
    0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 6: "Q5_0", 7: "Q5_1", 8: "Q8_0", 9: "Q8_1", 10: "Q2_K",
    11: "Q3_K", 12: "Q4_K", 13: "Q5_K", 14: "Q6_K", 15: "Q8_K", 16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS",
    19: "IQ1_S", 20: "IQ4_NL", 21: "IQ3_S", 22: "IQ2_S", 23: "IQ4_XS", 24: "I8", 25: "I16", 26: "I32",
    27: "I64", 28: "F64", 29: "IQ1_M", 30: "BF16", 34: "TQ1_0", 35: "TQ2_0", 39: "MXFP4", 40: "NVFP4",
    41: "Q1_0",
}  # fmt: skip


class Header(NamedTuple):
    metadata: dict[str, Any]
    tensors: dict[str, StoredTensor]


class _Entry(NamedTuple):
    shape: tuple[int, ...]  # outermost first, as in PyTorch
    type: int
    offset: int  # from the start of the data


class _Cursor:
    """Takes values in order. Every length and count is checked before anything is made for it."""

    def __init__(self, source: ByteSource, position: int) -> None:
        self.source = source
        self.position = position
        self.subject = "the header"  # what is being read, for messages
        self._buffer, self._buffer_start = b"", position
        self._values_left = _MOST_VALUES

    def damaged(self, problem: str) -> ValueError:
        return ValueError(f"{self.source.name} is damaged: {self.subject} {problem}.")

    def _require(self, length: int) -> None:
        if self.position + length > self.source.size:
            raise ValueError(
                f"{self.source.name} is truncated or damaged: {self.subject} needs {length:,} bytes at "
                f"offset {self.position:,}, past its end at {self.source.size:,}. Download it again."
            )
        if self.position + length > LARGEST_TEXT_BYTES:
            raise self.damaged(f"runs past the limit of {LARGEST_TEXT_BYTES:,} bytes for a header")

    def take(self, length: int) -> bytes:
        start = self.position - self._buffer_start
        if start + length > len(self._buffer):
            self._require(length)
            ahead = min(_READ_AHEAD_BYTES, self.source.size - self.position)
            self._buffer = self.source.read(self.position, max(length, ahead))
            self._buffer_start, start = self.position, 0
        self.position += length
        return self._buffer[start : start + length]

    def unsigned(self, length: int) -> int:
        return int.from_bytes(self.take(length), "little")

    def count(self) -> int:
        count = self.unsigned(8)
        self._require(count)  # nothing takes less than a byte
        self._values_left -= count
        if self._values_left < 0:
            raise self.damaged(f"has {count:,} entries, and a header may hold {_MOST_VALUES:,} in all")
        return count

    def string(self) -> str:
        return self.take(self.unsigned(8)).decode(errors="replace")

    def strings(self, count: int) -> list[str]:
        """A vocabulary has some 100,000 strings, so those already in the buffer are parsed inline."""
        found: list[str] = []
        while len(found) < count:
            found.append(self.string())  # which refills the buffer, or says what is wrong
            buffer, start = self._buffer, self.position - self._buffer_start
            size = len(buffer)
            for _ in range(count - len(found)):
                if start + 8 > size or (end := start + 8 + _unpack_length(buffer, start)[0]) > size:
                    break
                found.append(buffer[start + 8 : end].decode("utf-8", "replace"))
                start = end
            self.position = self._buffer_start + start
        return found

    def values(self, type: int, count: int, depth: int = 0) -> list[Any]:
        if type in _SCALARS:
            code = f"<{count}{_SCALARS[type]}"
            return list(struct.unpack(code, self.take(struct.calcsize(code))))
        if type == _STRING:
            return self.strings(count)
        if type != _ARRAY:
            raise self.damaged(f"has the unknown value type {type}")
        if depth == _DEEPEST_ARRAY:
            raise self.damaged(f"nests arrays more than {_DEEPEST_ARRAY} deep")
        return [self.values(self.unsigned(4), self.count(), depth + 1) for _ in range(count)]

    def new_name(self, kind: str, earlier: dict[str, Any]) -> str:
        self.subject = f"the name of {kind} {len(earlier) + 1}"
        name = self.string()
        self.subject = f"{kind} {name!r:.80}"
        if name in earlier:
            raise self.damaged("appears twice")
        return name


def is_gguf(source: ByteSource) -> bool:
    return opening_of(source).startswith(MAGIC)


def read_metadata(source: ByteSource) -> dict[str, Any]:
    return _parse(source)[0]


def read_header(source: ByteSource) -> Header:
    """Of this file alone, which may be one part of a split model."""
    metadata, entries, end = _parse(source)
    alignment = metadata.get("general.alignment", _DEFAULT_ALIGNMENT)
    if not is_count(alignment) or not alignment:
        raise ValueError(
            f"{source.name} is damaged: general.alignment is {alignment!r:.80}, not a positive integer."
        )
    data_start = end + -end % alignment
    tensors = {name: _locate(source, name, entry, data_start, alignment) for name, entry in entries.items()}

    # Overlaps would let a small file ask for any amount of memory.
    for name, tensor in sorted(tensors.items(), key=lambda item: (item[1].offset, item[1].size_bytes)):
        if tensor.offset < end:
            raise ValueError(f"{source.name} is damaged: tensor {name!r:.80} overlaps another.")
        end = tensor.offset + tensor.size_bytes
    if end > source.size:
        raise truncated(source, end)
    return Header(metadata, tensors)


def _parse(source: ByteSource) -> tuple[dict[str, Any], dict[str, _Entry], int]:
    cursor = _open(source)
    cursor.subject = "the list of tensors"
    tensor_count = cursor.count()
    cursor.subject = "the list of keys"
    key_count = cursor.count()

    metadata: dict[str, Any] = {}
    for _ in range(key_count):
        key = cursor.new_name("key", metadata)
        (metadata[key],) = cursor.values(cursor.unsigned(4), 1)

    entries: dict[str, _Entry] = {}
    for _ in range(tensor_count):
        name = cursor.new_name("tensor", entries)
        if (dims := cursor.unsigned(4)) > _MOST_DIMS:
            raise cursor.damaged(f"has {dims:,} dimensions, and the limit is {_MOST_DIMS}")
        sizes = [cursor.unsigned(8) for _ in range(dims)]
        if not all(map(is_count, sizes)):
            raise cursor.damaged("has a negative size")
        entries[name] = _Entry(tuple(reversed(sizes)), cursor.unsigned(4), cursor.unsigned(8))
    return metadata, entries, cursor.position


def _open(source: ByteSource) -> _Cursor:
    refuse_lfs_pointer(source)
    cursor = _Cursor(source, 0)
    if (magic := cursor.take(len(MAGIC))) != MAGIC:
        raise not_a("a GGUF file", source, f"its magic number is {magic!r}, not {MAGIC!r}")
    stored = cursor.take(4)
    if int.from_bytes(stored, "big") in _VERSIONS:
        raise ValueError(
            f"{source.name} is a big-endian GGUF file, which is not supported. "
            "Convert it with `gguf-convert-endian`."
        )
    if (version := int.from_bytes(stored, "little")) not in _VERSIONS:
        raise ValueError(f"{source.name} has GGUF version {version}; only versions 2 and 3 are supported.")
    return cursor


def _locate(source: ByteSource, name: str, entry: _Entry, data_start: int, alignment: int) -> StoredTensor:
    subject = f"{source.name}: tensor {name!r:.80}"
    if entry.offset % alignment:
        raise ValueError(f"{subject} has the offset {entry.offset:,}, not a multiple of {alignment}.")
    type = _TENSOR_TYPES.get(entry.type, f"number {entry.type}")
    if type in DTYPES:
        return StoredTensor(source, data_start + entry.offset, entry.shape, DTYPES[type])
    if type not in FORMATS:
        raise ValueError(
            f"{subject} has the unsupported type {type}; supported: F32, F16, BF16, {', '.join(FORMATS)}."
        )
    format = FORMATS[type]
    if not entry.shape or entry.shape[-1] % format.weights:
        raise ValueError(f"{subject} has shape {entry.shape}, whose rows are not whole {type} blocks.")
    shape = (*entry.shape[:-1], entry.shape[-1] // format.weights * format.bytes)
    return StoredTensor(source, data_start + entry.offset, shape, dtypes.uint8, format)
