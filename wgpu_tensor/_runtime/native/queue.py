"""wgpu's queue, behind guards: wgpu-native aborts on a bad submit, and waits forever for a hung GPU."""

from __future__ import annotations

import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import wgpu

from ..backend import DeviceLostError, OutOfMemoryError, Range
from ..interrupts import uninterrupted
from ..patience import seconds_for, timed_out, timeout_from_environment
from .wgpu_internals import Encoder, RawQueue, Staging, async_sleep, keep_for_good, stop_finalizers

_STAGING = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
_SMALLEST_STAGING_BYTES, _LARGEST_KEPT_BYTES = 4096, 4 << 20
_MOST_IDLE_STAGING = 16
_SPIN_SECONDS = 100e-6  # the shortest sleep takes about as long
_NAP_SHARE = 1 / 64
_LONGEST_NAP_SECONDS = 0.002

_is_forked = False


def _disown() -> None:
    """A forked child has none of the driver's threads, so even releasing an object can hang it."""
    global _is_forked
    _is_forked = True
    stop_finalizers()


def refuse_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_disown)


def check_process() -> None:
    if _is_forked:
        raise RuntimeError(
            "The GPU cannot be used in a forked process. Start workers with multiprocessing's 'spawn' method."
        )


class Queue:
    def __init__(self, device: Any, largest_bytes: int) -> None:
        self._device = device
        self._raw = RawQueue(device)
        self._largest_bytes = largest_bytes
        self._timeout = timeout_from_environment()
        # A driver with no GPU behind it runs nothing. It serves to read machine code, and to time the host.
        self._checks_receipts = os.environ.get("WGPU_TENSOR_RECEIPTS") != "0"
        self._loss: str | None = None
        self._overdue: Callable[[], Any] | None = None  # true once the work that timed out is done
        self._idle_staging: list[Staging] = []
        self._busy_staging: dict[weakref.ref[Read], Staging] = {}
        self._dropped_reads = deque[weakref.ref["Read"]]()
        self._passes = 0
        self.is_holding = False  # whether the latest commands wait to share the submit of a read
        self._held: list[Any] = []
        self.receipts = self.allocate(4, wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC)

    @property
    def backlog(self) -> int:
        return len(self._raw.unfinished)

    def check(self) -> None:
        check_process()
        if self._loss is not None:
            raise DeviceLostError(
                f"The GPU device was lost, with all its tensors: {self._loss}. Start the program again."
            )
        if self._overdue is not None:
            self._raw.poll()
            if not self._overdue():
                raise TimeoutError("The GPU has still not finished the work for which a wait timed out.")
            self._overdue = None

    def catch_up(self, most_submits: int = 0) -> None:
        if not most_submits:
            self.send_held()
        if self.backlog > most_submits:
            self.check()
            for nap in self.naps_until(lambda: self.backlog <= most_submits):
                time.sleep(nap)

    def naps_until(self, is_done: Callable[[], Any]) -> Iterator[float]:
        """Polls, and gives how long to sleep in between: a small part of the time that has passed."""
        began = time.perf_counter()
        seconds = self._timeout or seconds_for(self.backlog)
        while not is_done():
            self._raw.poll()
            if is_done():
                return
            waited = time.perf_counter() - began
            if waited > seconds:
                self._overdue = is_done
                raise timed_out(seconds)
            if waited > _SPIN_SECONDS:
                yield min(waited * _NAP_SHARE, _LONGEST_NAP_SECONDS)

    def close(self) -> None:
        """A software driver crashes if the process ends while it compiles or runs a kernel."""
        with suppress(RuntimeError, TimeoutError, KeyboardInterrupt):
            self.catch_up()
        if self.backlog or not all(each.statuses for each in self._busy_staging.values()):
            keep_for_good(self)  # a hung or lost device may call back at any time

    def _lose(self, reason: str) -> None:
        self._loss = self._loss or reason
        self.check()

    def explain(self, error: Exception) -> RuntimeError:
        """Our error for one of wgpu's, which only their text tells apart."""
        message = " ".join(str(error).split())
        if "device is lost" in message.lower():
            self._lose("the driver reset or removed it")
        if "memory" in message.lower():
            return OutOfMemoryError(message)
        return RuntimeError(f"WebGPU refused a command: {message}")

    def allocate(self, size: int, usage: int) -> Any:
        self.check()
        try:
            return self._device.create_buffer(size=size, usage=usage)
        except wgpu.GPUError as error:
            raise self.explain(error) from None

    def write(self, buffer: Any, offset: int, data: memoryview) -> None:
        self.check()
        self.send_held()  # or the write would overtake them
        try:
            self._raw.write(buffer, offset, data)
        except wgpu.GPUError as error:
            raise self.explain(error) from None

    def begin(self) -> Encoder:
        self.check()
        try:
            return Encoder(self._device)
        except wgpu.GPUError as error:
            raise self.explain(error) from None

    def submit(self, encoder: Encoder, signed_passes: int = 0) -> None:
        self.send_held()
        if self.is_holding:
            self._held = [self._finish(encoder)]
        else:
            self._send([self._finish(encoder)])
        self._passes += signed_passes

    def _finish(self, encoder: Encoder) -> Any:
        """Raises for what a submit would abort on, such as a device that is known to be lost."""
        try:
            return encoder.finish()
        except wgpu.GPUError as error:
            raise self.explain(error) from None

    def send_held(self) -> None:
        if self._held:
            self._send([])

    def _send(self, command_buffers: list[Any]) -> None:
        held, self._held = self._held, []
        try:
            self._raw.submit(held + command_buffers)
        except wgpu.GPUError as error:
            if held:  # whose results have been handed out
                self._lose(f"it refused work ({' '.join(str(error).split())})")
            raise self.explain(error) from None

    def start_read(self, ranges: Sequence[Range]) -> Read:
        size = sum([part.size for part in ranges])
        # A read of the largest buffer has no room for the count, but another read comes with it.
        receipts = [(self.receipts, 0, 4)] if size < self._largest_bytes else []
        total = size + 4 * len(receipts)
        with uninterrupted():
            encoder, staging = self.begin(), self._staging_for(total)
            position = 0
            for buffer, offset, length in (*ranges, *receipts):
                encoder.copy(buffer, offset, staging.buffer, position, length)
                position += length
            self._send([self._finish(encoder)])
            try:
                staging.start_mapping(total)
            except wgpu.GPUError as error:
                raise self.explain(error) from None
            return Read(self, staging, size, total)

    def _staging_for(self, size: int) -> Staging:
        while self._dropped_reads and self._busy_staging[self._dropped_reads[0]].statuses:
            self._busy_staging.pop(self._dropped_reads.popleft()).buffer.destroy()
        rounded = max(1 << (size - 1).bit_length(), _SMALLEST_STAGING_BYTES)
        for at, staging in enumerate(self._idle_staging):
            if staging.buffer.size == rounded:
                return self._idle_staging.pop(at)
        return Staging(self.allocate(rounded if rounded <= _LARGEST_KEPT_BYTES else size, _STAGING))

    def _recycle(self, staging: Staging) -> None:
        # Waiting takes no lock, so this only appends, and `_staging_for` may go on counting from the start.
        if staging.buffer.size <= _LARGEST_KEPT_BYTES and len(self._idle_staging) < _MOST_IDLE_STAGING:
            self._idle_staging.append(staging)
        else:
            staging.buffer.destroy()


class Read:
    def __init__(self, queue: Queue, staging: Staging, size: int, total: int) -> None:
        self._queue = queue
        self._staging = staging
        self._size, self._total = size, total
        self._passes = queue._passes
        queue._busy_staging[weakref.ref(self, queue._dropped_reads.append)] = staging

    def wait(self) -> memoryview:
        for nap in self._queue.naps_until(self._staging.statuses.__len__):
            time.sleep(nap)
        return self._take()

    async def wait_async(self) -> memoryview:
        for nap in self._queue.naps_until(self._staging.statuses.__len__):
            await async_sleep(nap)
        return self._take()

    def _take(self) -> memoryview:
        queue = self._queue
        del queue._busy_staging[weakref.ref(self)]
        data = self._staging.take(self._total)
        if data is None:
            queue._lose("a result could not be fetched")
        assert data is not None
        queue._recycle(self._staging)
        del self._staging
        receipt = data[self._size :]
        if (
            queue._checks_receipts
            and receipt
            and int.from_bytes(receipt, "little") != self._passes % (1 << 32)
        ):
            queue._lose("it dropped some of its work, as when the system stops a kernel that runs too long")
        return data[: self._size]
