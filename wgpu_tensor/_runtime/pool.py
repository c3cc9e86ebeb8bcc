"""Recycles GPU buffers. The caller holds the device's lock."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict, deque
from typing import NamedTuple

from .backend import Backend, Handle, OutOfMemoryError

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
    """A lease on device memory, which returns to its pool when dropped. It starts out dirty."""

    __slots__ = ("_block", "_returned", "handle", "serial", "size")

    def __init__(self, block: _Block, size: int, returned: deque[tuple[_Block, int]]) -> None:
        self.serial, _, self.handle = self._block = block
        self.size = size
        self._returned = returned

    def __del__(self) -> None:
        # This may run on any thread, in the middle of anything, so it only leaves a note.
        self._returned.append((self._block, self.size))


class BufferPool:
    def __init__(self, backend: Backend, largest_bytes: int) -> None:
        self._backend = backend
        self._largest_bytes = largest_bytes
        self._serials = itertools.count()
        # Leased blocks too: if only a lease held one, the cycle collector would release both together.
        self._blocks: dict[int, _Block] = {}
        self._idle: defaultdict[int, list[_Block]] = defaultdict(list)
        self._returned: deque[tuple[_Block, int]] = deque()
        self.idle_bytes = 0
        self.reserved_bytes = 0
        self.allocated_bytes = 0
        self.peak_bytes = 0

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
        return Buffer(block, size, self._returned)

    def _create(self, capacity: int) -> _Block:
        try:
            handle = self._backend.create_buffer(capacity)
        except OutOfMemoryError:
            self.trim(0)
            try:
                handle = self._backend.create_buffer(capacity)
            except OutOfMemoryError:
                raise OutOfMemoryError(
                    f"The GPU is out of memory: {capacity:,} bytes were asked for, "
                    f"and tensors already hold {self.allocated_bytes:,}."
                ) from None
        self.reserved_bytes += capacity
        block = _Block(next(self._serials), capacity, handle)
        self._blocks[block.serial] = block
        return block

    def collect(self) -> None:
        """Takes back the buffers that were dropped, and keeps the idle ones within their bound."""
        while self._returned:
            block, size = self._returned.popleft()
            heapq.heappush(self._idle[block.capacity], block)
            self.allocated_bytes -= size
            self.idle_bytes += block.capacity
        # A loop needs about its own peak again on the next turn.
        self.trim(max(_IDLE_FLOOR_BYTES, self.peak_bytes + self.peak_bytes // 4))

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
            self._backend.destroy_buffer(self._blocks.pop(block.serial).handle)
