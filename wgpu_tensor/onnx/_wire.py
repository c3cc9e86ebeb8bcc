"""Protocol Buffers' wire format, read from a source in place, so that weights never pass through here."""

from __future__ import annotations

import struct
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .._graph.host import Array
from .._runtime.sources import ByteSource
from ..formats._refusals import truncated

_PAGE_BYTES = 1 << 14
_LONGEST_VARINT = 10
_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5


class Span(NamedTuple):
    start: int
    size: int


class Reader:
    """Keeps one page of a source, since fields are small and close together."""

    def __init__(self, source: ByteSource) -> None:
        self.source = source
        self._start, self._page = 0, b""

    def damaged(self, cause: str) -> ValueError:
        return ValueError(f"{self.source.name} is damaged, or is not an ONNX model: {cause}.")

    def read(self, start: int, size: int) -> bytes:
        if size > _PAGE_BYTES:
            return self.source.read(start, size)
        if not self._start <= start <= self._start + len(self._page) - size:
            self._start, self._page = (
                start,
                self.source.read(start, min(_PAGE_BYTES, self.source.size - start)),
            )
        return self._page[start - self._start : start - self._start + size]

    def varint(self, start: int, end: int) -> tuple[int, int]:
        """The number at `start`, and where the next thing starts."""
        value = 0
        for count, byte in enumerate(self.read(start, min(_LONGEST_VARINT, end - start))):
            value |= (byte & 0x7F) << (7 * count)
            if byte < 0x80:
                return value % (1 << 64), start + count + 1
        raise self.overrun(start + _LONGEST_VARINT, end)

    def overrun(self, needed: int, end: int) -> ValueError:
        if needed > end == self.source.size:
            return truncated(self.source, needed)
        return self.damaged(f"the field that ends at byte {needed:,} runs past its place")


def _signed(value: int) -> int:
    return value - (value >> 63 << 64)


class Message:
    """A message's fields by number. Where one value is wanted, the last stands, as the format says."""

    def __init__(self, reader: Reader, span: Span) -> None:
        self.reader = reader
        self._fields: dict[int, list[int | Span]] = defaultdict(list)
        at, end = span.start, span.start + span.size
        while at < end:
            tag, at = reader.varint(at, end)
            number, kind = tag >> 3, tag & 7
            if not number or kind not in (_VARINT, _FIXED_64, _DELIMITED, _FIXED_32):
                raise reader.damaged(f"byte {at - 1:,} does not start a field")
            if kind == _VARINT:
                value, at = reader.varint(at, end)
                self._fields[number].append(value)
                continue
            size, at = reader.varint(at, end) if kind == _DELIMITED else (4 if kind == _FIXED_32 else 8, at)
            if at + size > end:
                raise reader.overrun(at + size, end)
            self._fields[number].append(Span(at, size))
            at += size

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def spans(self, number: int) -> list[Span]:
        found = self._fields.get(number, [])
        spans = [each for each in found if isinstance(each, Span)]
        if len(spans) < len(found):
            raise self.reader.damaged(f"field {number} holds a number, where bytes belong")
        return spans

    def messages(self, number: int) -> list[Message]:
        return [Message(self.reader, span) for span in self.spans(number)]

    def message(self, number: int) -> Message:
        return Message(self.reader, [Span(0, 0), *self.spans(number)][-1])

    def texts(self, number: int) -> list[str]:
        return [self.reader.read(*span).decode(errors="surrogateescape") for span in self.spans(number)]

    def text(self, number: int) -> str:
        return ["", *self.texts(number)][-1]

    def integer_array(self, number: int) -> Array:
        """The values of a repeated field, packed or not, as int64."""
        parts = [
            self._unpacked(each) if isinstance(each, Span) else np.array([_signed(each)], np.int64)
            for each in self._fields.get(number, [])
        ]
        return np.concatenate([np.empty(0, np.int64), *parts])

    def _unpacked(self, span: Span) -> Array:
        data = np.frombuffer(self.reader.read(*span), np.uint8)
        ends = np.flatnonzero(data < 0x80) + 1
        lengths = np.diff(ends, prepend=0)
        if lengths.sum() != len(data) or lengths.max(initial=0) > _LONGEST_VARINT:
            raise self.reader.damaged(f"the numbers at byte {span.start:,} do not end")
        values = np.zeros(len(ends), np.uint64)
        for place in range(lengths.max(initial=0)):
            longer = lengths > place
            digits = data[(ends - lengths)[longer] + place] & 0x7F
            values[longer] |= digits.astype(np.uint64) << np.uint64(7 * place)
        return values.view(np.int64)

    def integers(self, number: int) -> list[int]:
        found = self._fields.get(number, [])
        plain = [_signed(each) for each in found if not isinstance(each, Span)]
        return plain if len(plain) == len(found) else self.integer_array(number).tolist()

    def integer(self, number: int) -> int:
        return [0, *self.integers(number)][-1]

    def joined_bytes(self, number: int) -> bytes:
        return b"".join(self.reader.read(*span) for span in self.spans(number))

    def floats(self, number: int) -> list[float]:
        data = self.joined_bytes(number)
        if len(data) % 4:
            raise self.reader.damaged(f"field {number} does not hold whole floats")
        return list(struct.unpack(f"<{len(data) // 4}f", data))
