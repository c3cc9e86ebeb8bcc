"""The part of an open file that one checkpoint lies in."""

from __future__ import annotations

import mmap
import os
from typing import IO

import numpy as np

from .._graph.host import Array

PIECE_BYTES = 1 << 22


class FilePart:
    """A file object over `size` bytes from `start`. No read allocates more than those."""

    def __init__(self, file: IO[bytes], name: str, start: int, size: int, is_mapped: bool = False) -> None:
        self._file = file
        self.name = name
        self.start = start
        self.size = size
        self.is_mapped = is_mapped
        self._mapping: mmap.mmap | None = None
        self.seek(0)

    def first(self, size: int) -> FilePart:
        return FilePart(self._file, self.name, self.start, size, self.is_mapped)

    def with_all_before(self) -> FilePart:
        return FilePart(self._file, self.name, 0, self.start + self.size, self.is_mapped)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (
            0 if whence == os.SEEK_SET else self.size if whence == os.SEEK_END else self.tell()
        )
        if not 0 <= position <= self.size:
            raise OSError(f"it has no byte {position:,}")
        self._file.seek(self.start + position)
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        left = self.size - self._position
        data = self._file.read(left if size < 0 else min(size, left))
        self._position += len(data)
        return data

    def readline(self) -> bytes:
        line = self._file.readline(self.size - self._position)
        self._position += len(line)
        return line

    def bytes_at(self, offset: int, length: int) -> bytes:
        self.seek(offset)
        return self.read(length)

    def array_at(self, offset: int, length: int) -> Array:
        """Writable bytes. A write to mapped ones does not reach the file."""
        if offset + length > self.size:
            raise ValueError("it is cut short")
        if not (self.is_mapped and length):
            self.seek(offset)
            return read_array(self, length)
        if self._mapping is None:
            self._mapping = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY)
        return np.frombuffer(self._mapping, np.uint8, length, self.start + offset)


def read_array(file: IO[bytes] | FilePart, length: int) -> Array:
    """Reads in pieces, which spares a second copy, and stops `zipfile` from inflating more than `length`."""
    data, filled = np.empty(length, np.uint8), 0
    while filled < length:
        piece = file.read(min(PIECE_BYTES, length - filled))
        if not piece:
            raise ValueError("it is cut short")
        data[filled : filled + len(piece)] = np.frombuffer(piece, np.uint8)
        filled += len(piece)
    return data
