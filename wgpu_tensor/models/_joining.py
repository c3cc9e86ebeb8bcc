"""Joins tensors that are still in their files, so that they stream to the device as one."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from .._runtime.sources import _HostSource, check_range
from ..formats._stored import StoredTensor


def joined_rows(parts: Sequence[StoredTensor]) -> StoredTensor:
    """The parts must have one type, and rows of one length."""
    first, rows = parts[0], sum(part.shape[0] for part in parts)
    return replace(first, source=_JoinedSource(parts), offset=0, shape=(rows, *first.shape[1:]))


class _JoinedSource(_HostSource):
    def __init__(self, parts: Sequence[StoredTensor]) -> None:
        self._parts = parts
        self._ends = list(accumulate(part.size_bytes for part in parts))
        self.name, self.size = parts[0].source.name, self._ends[-1]

    def read(self, offset: int, length: int) -> bytes:
        check_range(self, offset, length)
        pieces, end = [], offset + length
        while offset < end:
            index = bisect_right(self._ends, offset)
            part, left = self._parts[index], self._ends[index] - offset
            pieces.append(part.source.read(part.offset + part.size_bytes - left, min(left, end - offset)))
            offset += left
        return b"".join(pieces)
