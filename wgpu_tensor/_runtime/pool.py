"""Recycles GPU buffers. The caller holds the device's lock."""

from __future__ import annotations

import gc
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from heapq import heappop, heappush
from typing import Any, NamedTuple, TypeVar
from weakref import ref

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
        self._leased: dict[ref[Buffer], tuple[_Block, int]] = {}
        self._returned: deque[ref[Buffer]] = deque()
        self._unfreed_bytes = 0  # destroyed, but kept by the driver until earlier work is done
        self.idle_bytes = 0
        self.reserved_bytes = 0
        self.allocated_bytes = 0
        self.peak_bytes = 0
        self.peak_reserved_bytes = 0

    def allocate(self, size: int) -> Buffer:
        return self.allocate_all([self.order_for(size)])[0]

    def order_for(self, size: int) -> tuple[int, int]:
        """What `allocate_all` takes: the padded size, and the capacity of a buffer for it."""
        size = padded(size)
        return size, min(size_class(size), self._largest_bytes)

    def allocate_all(self, orders: Sequence[tuple[int, int]]) -> list[Buffer]:
        if self._returned:
            self.collect()
        buffers = []
        idle, leased, on_return = self._idle, self._leased, self._returned.append
        try:
            for size, capacity in orders:
                if blocks := idle[capacity]:
                    # Always the oldest, so that a loop meets the same buffers, and keeps its bind groups.
                    block = heappop(blocks)
                    self.idle_bytes -= capacity
                else:
                    block = self._create(capacity)
                self.allocated_bytes += size
                buffers.append(buffer := Buffer(block.handle, size))
                leased[ref(buffer, on_return)] = block, size
        finally:
            self.peak_bytes = max(self.peak_bytes, self.allocated_bytes)
        return buffers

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
            heappush(self._idle[block.capacity], block)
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
            heappop(self._idle[block.capacity])
            self.idle_bytes -= block.capacity
            self.reserved_bytes -= block.capacity
            self._unfreed_bytes += block.capacity
            self._backend.destroy_buffer(block.handle)
