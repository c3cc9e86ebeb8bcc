"""Reads a checkpoint in the format that PyTorch wrote before 1.6, and still writes on request."""

from __future__ import annotations

import pickletools

from .._graph.host import Array
from ._file_part import FilePart
from ._format import DEVICES_RECORD, LEGACY_MAGIC, LEGACY_VERSION
from ._survey import survey

_COUNT_BYTES = 8


def is_legacy(opening: bytes) -> bool:
    """The first pickle holds the magic number in binary or, in protocols 0 and 1, as text."""
    return LEGACY_MAGIC.to_bytes(10, "little") in opening or opening.startswith(b"L%d" % LEGACY_MAGIC)


class LegacyContainer:
    def __init__(self, rest_of_file: FilePart) -> None:
        self._file = rest_of_file
        self._file.seek(0)
        _, version, machine = (survey(self._next_pickle()).value for _ in range(3))
        if version != LEGACY_VERSION:
            raise ValueError(f"its format's version is not {LEGACY_VERSION}")
        self.devices: dict[str, str] = machine.get(DEVICES_RECORD, {})
        self.description = self._next_pickle()
        keys = survey(self._next_pickle()).value

        # Only the object's pickle says how wide each storage's elements are, and so where the next begins.
        itemsizes = survey(self.description).itemsizes
        self._spans: dict[str, tuple[int, int]] = {}
        self.size = self._file.tell()
        for key in keys:
            length = int.from_bytes(self._file.bytes_at(self.size, _COUNT_BYTES), "little") * itemsizes[key]
            self._spans[key] = self.size + _COUNT_BYTES, length
            self.size += _COUNT_BYTES + length
            if self.size > self._file.size:
                raise ValueError("it is cut short. Download or save it again")

    def storage_bytes(self, key: str) -> int:
        if key not in self._spans:
            raise ValueError(f"it has no storage {key}")
        return self._spans[key][1]

    def read_storage(self, key: str) -> Array:
        return self._file.array_at(*self._spans[key])

    def _next_pickle(self) -> bytes:
        start = self._file.tell()
        try:
            for _ in pickletools.genops(self._file):  # type: ignore[arg-type]
                pass
        except ValueError:
            if self._file.tell() < self._file.size:
                raise
            raise ValueError("it is cut short. Download or save it again") from None
        return self._file.bytes_at(start, self._file.tell() - start)
