"""Where loaders get their bytes: a few at a time for headers, and streamed to the GPU for weights."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, Protocol, runtime_checkable

from .backend import Range
from .gpu import Gpu
from .pool import Buffer

PIECE_BYTES = 8 << 20
_PIECES_IN_FLIGHT = 8

# Told the bytes downloaded so far, and the total if it is known.
Progress = Callable[[int, int | None], object]


@runtime_checkable
class ByteSource(Protocol):
    name: str  # for messages
    size: int

    def read(self, offset: int, length: int) -> bytes:
        """Raises ValueError if the source does not hold all of those bytes."""

    def upload(self, gpu: Gpu, buffer: Buffer, offset: int, length: int) -> None:
        """Streams those bytes into the start of the buffer. Call it without holding `gpu.lock`."""


def check_range(source: ByteSource, offset: int, length: int) -> None:
    if offset < 0 or length < 0 or offset + length > source.size:
        raise ValueError(
            f"{source.name} holds {source.size:,} bytes, so {length:,} cannot be read at offset "
            f"{offset:,}. The file may be cut short."
        )


def check_upload(source: ByteSource, buffer: Buffer, offset: int, length: int) -> None:
    check_range(source, offset, length)
    if length > buffer.size:
        raise ValueError(f"{length:,} bytes of {source.name} do not fit a buffer of {buffer.size:,}.")


def pieces(length: int) -> Iterator[tuple[int, int, bool]]:
    """Each piece's start and size, and whether to let the device catch up after it."""
    for count, start in enumerate(range(0, length, PIECE_BYTES), 1):
        yield start, min(PIECE_BYTES, length - start), count % _PIECES_IN_FLIGHT == 0


def wait_for_writes(gpu: Gpu) -> None:
    """A driver frees an upload's staging copy only once the device has consumed it."""
    # Not a Download, which would clear faults that the next read-back has to report.
    with gpu.lock:
        read = gpu.backend.start_read([Range(gpu.faults.buffer, 0, 4)])
    read.wait()


class _HostSource:
    """A source whose uploads pass through `read`, a piece at a time."""

    name: str
    size: int

    def read(self, offset: int, length: int) -> bytes:
        raise NotImplementedError

    def upload(self, gpu: Gpu, buffer: Buffer, offset: int, length: int) -> None:
        check_upload(self, buffer, offset, length)
        for start, size, catch_up in pieces(length):
            data = memoryview(self.read(offset + start, size))
            with gpu.lock:
                gpu.upload(buffer, data, start)
            if catch_up:
                wait_for_writes(gpu)


class MemorySource(_HostSource):
    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        self._data = bytes(data)
        self.size = len(self._data)

    def read(self, offset: int, length: int) -> bytes:
        check_range(self, offset, length)
        return self._data[offset : offset + length]


class FileSource(_HostSource):
    """Opens the file for each call, so that it needs no closing, blocks no save, and threads can share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self._path = os.path.abspath(path)
        with open(path, "rb") as file:
            self.size = file.seek(0, os.SEEK_END)
            self._version = _version_of(file.fileno())

    def read(self, offset: int, length: int) -> bytes:
        check_range(self, offset, length)
        with open(self._path, "rb") as file:
            file.seek(offset)
            data = file.read(length)
            version = _version_of(file.fileno())
        if len(data) < length:
            raise ValueError(f"{self.name} became shorter while it was being read.")
        if version != self._version:  # or one model would be made of two checkpoints
            raise ValueError(f"{self.name} was saved over while it was being read. Load it again.")
        return data


def _version_of(descriptor: int) -> tuple[int, int]:
    """Without the inode, which some network and FAT file systems do not keep steady."""
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


def is_url(where: object) -> bool:
    return isinstance(where, str) and where.lower().startswith(("http://", "https://"))


def open_source(where: Any, on_progress: Progress | None = None) -> ByteSource:
    """Opens a path or a source. In the browser also a JavaScript File or Blob, or a URL to download."""
    if sys.platform == "emscripten":
        from . import browser_sources

        if is_url(where):
            return browser_sources.download(where, on_progress)
        if browser_sources.is_blob(where):
            return browser_sources.BlobSource(where)
    if is_url(where):
        raise ValueError(f"Only the browser reads from a URL. Download {where} and pass its path.")
    if isinstance(where, str | os.PathLike):
        return FileSource(where)
    if isinstance(where, ByteSource):
        return where
    raise TypeError(f"Expected a path to read from, not {type(where).__name__}.")


async def open_source_async(where: Any, on_progress: Progress | None = None) -> ByteSource:
    """`open_source` for browsers that cannot block on a download."""
    if sys.platform == "emscripten" and is_url(where):
        from . import browser_sources

        return await browser_sources.download_async(where, on_progress)
    return open_source(where, on_progress)
