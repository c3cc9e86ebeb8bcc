"""Writes an uncompressed zip file whose records are aligned, front to back.

`zipfile` tries to finish an archive that was interrupted, and raises its own error in the place of Ctrl-C.
"""

from __future__ import annotations

import struct
import zlib
from typing import IO

_ALIGNMENT = 64  # lets PyTorch map a storage straight from the file
_FULL = 0xFFFFFFFF  # in a field of 32 bits, says that the value is in a Zip64 field
_LARGEST_PLAIN = (1 << 31) - 1  # some readers take those fields as signed
_MOST_PLAIN_RECORDS = 0xFFFE
_PLAIN_VERSION, _ZIP64_VERSION = 20, 45
_FIRST_DAY = 0x21  # 1 January 1980, so that equal contents give equal files

_FIELD = struct.Struct("<2sH")  # tag, length
_RECORD = struct.Struct("<5H3I2H")  # version, flags, method, time, day, CRC, two sizes, two lengths
_LISTING = struct.Struct("<3H2I")  # comment's length, disk, two kinds of attributes, offset
_END = struct.Struct("<4s4H2IH")
_ZIP64_END = struct.Struct("<4sQ2H2I4Q")
_ZIP64_LOCATOR = struct.Struct("<4sIQI")


class ArchiveWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._directory: list[bytes] = []
        self._position = 0  # from the archive's start, as PyTorch counts in a stream that holds more

    def _write(self, data: bytes | memoryview) -> None:
        self._file.write(data)
        self._position += len(data)

    def add(self, name: str, data: bytes | memoryview) -> None:
        encoded, offset, checksum = name.encode(), self._position, zlib.crc32(data)
        is_large = max(len(data), offset) > _LARGEST_PLAIN
        version, size = (_ZIP64_VERSION, _FULL) if is_large else (_PLAIN_VERSION, len(data))

        def zip64_field(*values: int) -> bytes:
            return _field(b"\1\0", struct.pack(f"<{len(values)}Q", *values)) if is_large else b""

        def record(extra: bytes) -> bytes:
            return _RECORD.pack(version, 0, 0, 0, _FIRST_DAY, checksum, size, size, len(encoded), len(extra))

        extra = zip64_field(len(data), len(data))
        start = offset + 4 + _RECORD.size + len(encoded) + len(extra) + _FIELD.size
        extra += _field(b"FB", bytes(-start % _ALIGNMENT))
        self._write(b"PK\3\4" + record(extra) + encoded + extra)
        self._write(data)

        extra = zip64_field(len(data), len(data), offset)
        listing = _LISTING.pack(0, 0, 0, 0, _FULL if is_large else offset)
        self._directory.append(b"PK\1\2" + bytes([version, 0]) + record(extra) + listing + encoded + extra)

    def finish(self) -> None:
        start, count = self._position, len(self._directory)
        self._write(b"".join(self._directory))
        end = self._position
        size = end - start
        if end > _LARGEST_PLAIN or count > _MOST_PLAIN_RECORDS:
            versions = _ZIP64_VERSION, _ZIP64_VERSION
            rest = _ZIP64_END.size - 12  # after the signature and this length
            self._write(_ZIP64_END.pack(b"PK\6\6", rest, *versions, 0, 0, count, count, size, start))
            self._write(_ZIP64_LOCATOR.pack(b"PK\6\7", 0, end, 1))
            count, size, start = min(count, 0xFFFF), min(size, _FULL), min(start, _FULL)
        self._write(_END.pack(b"PK\5\6", 0, 0, count, count, size, start, 0))
        if hasattr(self._file, "flush"):
            self._file.flush()


def _field(tag: bytes, contents: bytes) -> bytes:
    return _FIELD.pack(tag, len(contents)) + contents
