"""Reads the records of a checkpoint in the zip format, also if another program has packed it again."""

from __future__ import annotations

import json
import reprlib
import struct
import zipfile
import zlib
from collections.abc import Iterator

from .._graph.host import Array
from ._file_part import PIECE_BYTES, FilePart, read_array
from ._format import DEVICES_RECORD, PICKLE_RECORD, Unsupported

# Trained weights hardly shrink, but zeros and masks do, so the floors are generous.
_LARGEST_RATIO = 100
_ALWAYS_UNPACKED_BYTES = 1 << 28
_ALWAYS_UNPACKED_PICKLE_BYTES = 1 << 24  # less, since each byte may become an object

_END_SIGNATURE = b"PK\5\6"
_END = struct.Struct("<12x2IH")  # the directory's size and offset, and the length of the comment that follows
_ZIP64_LOCATOR = struct.Struct("<4s4xQ4x")  # just ahead of that: signature, offset of the Zip64 end
_ZIP64_END_BYTES = 56
_RECORD_LENGTHS = struct.Struct("<26x2H")  # of the name and the extra field, which the data follows


class ZipContainer:
    def __init__(self, rest_of_file: FilePart) -> None:
        self._file, self._archive = _first_archive(rest_of_file)
        self.size = self._file.start + self._file.size - rest_of_file.start
        self._records = _checkpoint_records(self._archive)
        if "constants.pkl" in self._records:
            raise Unsupported("it is a TorchScript program")
        self._check_sizes()
        if "byteorder" in self._records and self._small("byteorder") != b"little":
            raise ValueError("its byte order is not little-endian")
        self.devices = json.loads(self._small(DEVICES_RECORD)) if DEVICES_RECORD in self._records else {}
        self.description = self._small(PICKLE_RECORD)

    def storage_bytes(self, key: str) -> int:
        if f"data/{key}" not in self._records:
            raise ValueError(f"it has no record data/{key}")
        return self._records[f"data/{key}"].file_size

    def read_storage(self, key: str) -> Array:
        return self._read(f"data/{key}")

    def _check_sizes(self) -> None:
        # Records that overlap or overstate their size must not add up to more than the file holds.
        packed = unpacked = 0
        for name, record in self._records.items():
            is_stored = record.compress_type == zipfile.ZIP_STORED
            if not is_stored and record.compress_type != zipfile.ZIP_DEFLATED:
                raise Unsupported(f"its record {name} is compressed by another method than deflate")
            packed += max(record.compress_size, record.file_size * is_stored)
            unpacked += record.file_size
            if packed > self.size:
                raise ValueError(f"its record {name} claims more bytes than the file holds")
        _check_ratio("it", self.size, unpacked, _ALWAYS_UNPACKED_BYTES)

    def _small(self, name: str) -> bytes:
        record = self._records[name]
        _check_ratio(f"its {name}", record.compress_size, record.file_size, _ALWAYS_UNPACKED_PICKLE_BYTES)
        return self._read(name).tobytes()

    def _read(self, name: str) -> Array:
        record = self._records[name]
        checksum = record.CRC
        if not checksum:
            del record.CRC  # PyTorch can be told to leave checksums out
        with self._archive.open(record) as contents:
            if not self._file.is_mapped or record.compress_type != zipfile.ZIP_STORED:
                return read_array(contents, record.file_size)
        lengths = _RECORD_LENGTHS.unpack(self._file.bytes_at(record.header_offset, _RECORD_LENGTHS.size))
        data = self._file.array_at(
            record.header_offset + _RECORD_LENGTHS.size + sum(lengths), record.file_size
        )
        if checksum and zlib.crc32(data.data) != checksum:
            raise ValueError(f"its record {name} has a bad CRC-32")
        return data


def _check_ratio(subject: str, packed: int, unpacked: int, floor: int) -> None:
    if unpacked > (limit := max(floor, _LARGEST_RATIO * packed)):
        raise Unsupported(
            f"{subject} unpacks to {unpacked:,} bytes, and the limit for its size is {limit:,}. If you trust "
            "it, pack it again without compression"
        )


def _checkpoint_records(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """By their names below the folder that holds the pickle. What lies outside it is ignored."""
    by_path = {record.filename.replace("\\", "/"): record for record in archive.infolist()}
    pickles = [path for path in by_path if path.rpartition("/")[2] == PICKLE_RECORD]
    if not pickles:
        raise ValueError(f"it has no record {PICKLE_RECORD}, but holds {reprlib.repr(list(by_path))}")
    if len(pickles) > 1:
        raise ValueError(f"it holds several checkpoints: {reprlib.repr(pickles)}")
    root = pickles[0].removesuffix(PICKLE_RECORD)
    return {path.removeprefix(root): record for path, record in by_path.items() if path.startswith(root)}


def _first_archive(file: FilePart) -> tuple[FilePart, zipfile.ZipFile]:
    """`zipfile` reads from the end, and so would give the last of several saves in one stream."""
    for end in _likely_ends(file):
        part = file.first(end)
        try:
            archive = zipfile.ZipFile(part)
        except zipfile.BadZipFile:  # to newer Pythons, a Zip64 that counts from the stream's start
            part = part.with_all_before()
            archive = zipfile.ZipFile(part)
        first = file.start - part.start
        if min((record.header_offset for record in archive.infolist()), default=first) == first:
            return part, archive
    raise ValueError("it is not a whole zip archive, and may be cut short. Download or save it again")


def _likely_ends(file: FilePart) -> Iterator[int]:
    """The end of the file, as is usual. Failing that, the first place where an archive ends."""
    if _archive_end(file, file.size - _END.size):
        yield file.size
    for start in range(0, file.size, PIECE_BYTES):
        piece, found = file.bytes_at(start, PIECE_BYTES + len(_END_SIGNATURE) - 1), -1
        while (found := piece.find(_END_SIGNATURE, found + 1)) >= 0:
            if end := _archive_end(file, start + found):
                yield end
                return


def _archive_end(file: FilePart, position: int) -> int | None:
    """Where the archive ends, if its last record is at `position`: that is, if its offsets lead there."""
    if not _ZIP64_LOCATOR.size <= position <= file.size - _END.size:
        return None
    data = file.bytes_at(position - _ZIP64_LOCATOR.size, _ZIP64_LOCATOR.size + _END.size)
    if not data.startswith(_END_SIGNATURE, _ZIP64_LOCATOR.size):
        return None
    signature, zip64_offset = _ZIP64_LOCATOR.unpack_from(data)
    size, offset, comment = _END.unpack_from(data, _ZIP64_LOCATOR.size)
    claimed = (
        zip64_offset + _ZIP64_END_BYTES + _ZIP64_LOCATOR.size if signature == b"PK\6\7" else offset + size
    )
    # Release 0.1 counted offsets from the start of the stream.
    return min(position + _END.size + comment, file.size) if claimed - position in (0, file.start) else None
