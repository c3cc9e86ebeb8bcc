"""Recycles GPU buffers. The caller holds the device's lock."""

from __future__ import annotations

import gc
import heapq
import itertools
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from .backend import Backend, Handle, OutOfMemoryError

_Made = TypeVar("_Made")

# Four int64 values: a kernel that works on four elements at a time may run past the last one.
PADDING_BYTES = 32
_IDLE_FLOOR_BYTES = 256 << 20


def padded(size: int) -> int:
    return max(-(-size // PADDING_BYTES), 1) * PADDING_BYTES


def size_class(size: int) -> int:
    """Rounds up so that near sizes share buffers: by at most a quarter, or a sixteenth from 1 MiB."""
    step = max(1 << max(size.bit_length() - (5 if size >= 1 << 20 else 3), 0), 256)
    return -(-size // step) * step


class _Block(NamedTuple):
    serial: int
    capacity: int
    handle: Handle


class Buffer:
    """A lease on device memory, which returns to its pool when dropped. It is not initialized."""

    __slots__ = ("__weakref__", "handle", "size")

    def __init__(self, handle: Handle, size: int) -> None:
        self.handle = handle
        self.size = size


class BufferPool:
    def __init__(self, backend: Backend, largest_bytes: int) -> None:
        self._backend = backend
        self._largest_bytes = largest_bytes
        self._serials = itertools.count()
        self._idle: defaultdict[int, list[_Block]] = defaultdict(list)
        # A lease ends on any thread, in the middle of anything, so its end is only queued. That runs no
        # Python code, unlike `__del__`, which would swallow Ctrl-C.
        self._leased: dict[weakref.ref[Buffer], tuple[_Block, int]] = {}
        self._returned: deque[weakref.ref[Buffer]] = deque()
        self._unfreed_bytes = 0  # destroyed, but kept by the driver until earlier work is done
        self.idle_bytes = 0
        self.reserved_bytes = 0
        self.allocated_bytes = 0
        self.peak_bytes = 0
        self.peak_reserved_bytes = 0

    def allocate(self, size: int) -> Buffer:
        if self._returned:
            self.collect()
        size = padded(size)
        capacity = min(size_class(size), self._largest_bytes)
        idle = self._idle.get(capacity)
        if idle:
            # Always the oldest, so that a loop meets the same buffers and its bind groups stay cached.
            block = heapq.heappop(idle)
            self.idle_bytes -= capacity
        else:
            block = self._create(capacity)
        self.allocated_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.allocated_bytes)
        buffer = Buffer(block.handle, size)
        self._leased[weakref.ref(buffer, self._returned.append)] = block, size
        return buffer

    def _create(self, capacity: int) -> _Block:
        self._keep_to_budget(self.allocated_bytes + capacity)
        if self._unfreed_bytes > _IDLE_FLOOR_BYTES:
            self._wait_for_frees()
        handle = self.with_room(capacity, self._backend.create_buffer, capacity)
        self.reserved_bytes += capacity
        self.peak_reserved_bytes = max(self.peak_reserved_bytes, self.reserved_bytes)
        return _Block(next(self._serials), capacity, handle)

    def _wait_for_frees(self) -> None:
        self._backend.catch_up()
        self._unfreed_bytes = 0

    def with_room(self, size: int, create: Callable[..., _Made], *arguments: Any) -> _Made:
        """Calls what needs `size` bytes. If the device is full, frees all that it can and calls it again."""
        with suppress(OutOfMemoryError):
            return create(*arguments)
        gc.collect()
        self.collect()
        self.trim(0)
        self._wait_for_frees()
        try:
            return create(*arguments)
        except OutOfMemoryError:
            raise OutOfMemoryError(
                f"The GPU is out of memory: {size:,} bytes were asked for, "
                f"and tensors already hold {self.allocated_bytes:,}."
            ) from None

    def collect(self) -> None:
        """Takes back the buffers that were dropped, and keeps the idle ones within their bound."""
        while self._returned:
            block, size = self._leased.pop(self._returned.popleft())
            heapq.heappush(self._idle[block.capacity], block)
            self.allocated_bytes -= size
            self.idle_bytes += block.capacity
        self._keep_to_budget(self.allocated_bytes)

    def _keep_to_budget(self, in_use: int) -> None:
        """Windows and macOS page a full GPU's memory out and report no error, so waiting for one won't do.

        A loop needs about its own peak again on the next iteration, and more since sizes differ.
        """
        self.trim(max(_IDLE_FLOOR_BYTES, max(self.peak_bytes, in_use) * 3 // 2 - in_use))

    def trim(self, keep_bytes: int) -> None:
        """Destroys idle buffers, oldest first, until at most `keep_bytes` are left."""
        if self.idle_bytes <= keep_bytes:
            return
        for block in sorted(itertools.chain.from_iterable(self._idle.values())):
            if self.idle_bytes <= keep_bytes:
                break
            heapq.heappop(self._idle[block.capacity])
            self.idle_bytes -= block.capacity
            self.reserved_bytes -= block.capacity
            self._unfreed_bytes += block.capacity
            self._backend.destroy_buffer(block.handle)
