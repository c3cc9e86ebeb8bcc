"""One open adapter: its lock, pool, pipeline cache, counters, and transfers."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from .adapters import checks_requested, limits_to_request
from .backend import Adapter, Command, CommandList, Handle, PendingRead, Range
from .faults import FaultWord
from .pool import Buffer, BufferPool
from .timing import Timeline

_PIPELINES_KEPT = 2048
# A driver copies each upload to staging memory, which it frees only after a submit.
_UPLOAD_PIECE_BYTES = 16 << 20
_UPLOADS_AHEAD = 8
# Each unfinished submit holds memory, and Metal stalls for good at 4,096 command buffers.
_SUBMITS_AHEAD = 32
_MOST_SUBMITS_AHEAD = 256  # within one plan, where a wait also delays Ctrl-C


@dataclass(slots=True)
class Stats:
    dispatches: int = 0
    submits: int = 0
    shaders_compiled: int = 0
    bytes_uploaded: int = 0
    bytes_downloaded: int = 0
    read_backs: int = 0


class _Holding:
    """A block whose last commands share the submit of the read that ends it."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def __enter__(self) -> None:
        self._gpu.backend.hold_submits(True)

    def __exit__(self, *exception: object) -> None:
        with self._gpu.lock:
            self._gpu.backend.hold_submits(False)


class Gpu:
    """Hold `lock` around every call but `Download`'s, and not while waiting for a result."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.limits = limits_to_request(adapter)
        self.checks = checks_requested()
        granted = self.limits
        if self.checks == "audit":  # which binds the fault word in every kernel
            buffers = min(granted.storage_buffers + 1, adapter.limits.storage_buffers)
            granted = replace(granted, storage_buffers=buffers)
            self.limits = replace(granted, storage_buffers=buffers - 1)
        self.backend = adapter.open(granted)
        self.lock = threading.RLock()
        self.pool = BufferPool(self.backend, self.limits.buffer_bytes)
        self.stats = Stats()
        self.timeline: Timeline | None = None  # set while a profile is being taken
        self.faults = FaultWord(self.backend)
        self.pipeline = lru_cache(_PIPELINES_KEPT)(self._compile)
        self.holding_submits = _Holding(weakref.proxy(self))
        self._staged_bytes = 0

    def get_ready(self) -> None:
        """Before more work: raises if the device cannot take it, and waits if it is far behind."""
        self.backend.keep_pace(_SUBMITS_AHEAD)

    def _compile(self, source: str, writable: tuple[bool, ...], trusted: bool = False) -> Handle:
        pipeline = self.backend.create_pipeline(source, writable, trusted)
        self.stats.shaders_compiled += 1
        return pipeline

    def submit(self, commands: Sequence[Command], labels: Iterator[object] | None = None) -> None:
        """A profile takes one of `labels` for each dispatch."""
        self.backend.catch_up(_MOST_SUBMITS_AHEAD)
        if self.timeline is None or labels is None:
            self.backend.submit(commands)
        else:
            self.timeline.submit(commands, labels)
        self.stats.submits += 1
        self.stats.dispatches += (
            commands if type(commands) is CommandList else CommandList(commands)
        ).dispatches
        self._staged_bytes = 0

    def upload(self, buffer: Buffer, data: memoryview, offset: int = 0) -> None:
        """Writes bytes at an offset that is a multiple of 4, and zeros up to the next multiple."""
        whole = len(data) & ~3
        for start in range(0, whole, _UPLOAD_PIECE_BYTES):
            piece = data[start : min(start + _UPLOAD_PIECE_BYTES, whole)]
            self.backend.write(buffer.handle, offset + start, piece)
            self._staged_bytes += len(piece)
            if self._staged_bytes >= _UPLOAD_PIECE_BYTES:
                self.backend.catch_up(_UPLOADS_AHEAD)
                self.submit(())
        if whole < len(data):
            tail = bytes(data[whole:]).ljust(4, b"\0")
            self.backend.write(buffer.handle, offset + whole, memoryview(tail))
        self.stats.bytes_uploaded += len(data)

    def start_download(self, buffer: Buffer | None = None, offset: int = 0, size: int = 0) -> Download:
        """Starts to fetch the fault word and, if given, bytes of a buffer at any offset."""
        ranges = [Range(self.faults.buffer, 0, 4)]
        skip = offset % 4
        if buffer is not None and size:
            ranges.append(Range(buffer.handle, offset - skip, (skip + size + 3) & ~3))
        # The two must fit one staging buffer, which a read of the largest buffer fills alone.
        together = sum(part.size for part in ranges) <= self.limits.buffer_bytes
        batches = [ranges] if together else [[part] for part in ranges]
        reads = [self.pool.with_room(size, self.backend.start_read, batch) for batch in batches]
        self.stats.read_backs += 1
        self.stats.bytes_downloaded += size
        self._staged_bytes = 0
        return Download(self, reads, skip, size)


class Download:
    """A read-back under way. Waiting gives the fault bits and the bytes."""

    def __init__(self, gpu: Gpu, reads: Sequence[PendingRead], skip: int, size: int) -> None:
        self._gpu = gpu
        self._reads = reads
        self._skip = skip
        self._size = size
        self._number = gpu.faults.note_read()

    def wait(self) -> tuple[int, memoryview]:
        return self._split([read.wait() for read in self._reads])

    async def wait_async(self) -> tuple[int, memoryview]:
        return self._split([await read.wait_async() for read in self._reads])

    def _split(self, parts: list[memoryview]) -> tuple[int, memoryview]:
        with self._gpu.lock:
            faults = self._gpu.faults.settle(self._number, int.from_bytes(parts[0][:4], "little"))
        data = parts[1] if len(parts) > 1 else parts[0][4:]
        return faults, data[self._skip : self._skip + self._size]
