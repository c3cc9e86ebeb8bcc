"""wgpu's queue, behind guards: wgpu-native aborts on a bad submit, and waits forever for a hung GPU."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import wgpu

from ..._support.assets import read_shader
from ..backend import DeviceLostError, OutOfMemoryError, Range
from ..interrupts import uninterrupted
from .wgpu_internals import async_sleep, is_settled, start_mapping, stop_finalizers

_STAGING = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
_SMALL_READ_BYTES = 4096
_WAIT_SLICE_SECONDS = 0.05
_NAP_SECONDS = 0.001
_PATIENCE_SECONDS = 60
_PATIENCE_PER_SUBMIT = 10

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


def _timeout_from_environment() -> float | None:
    text = os.environ.get("WGPU_TENSOR_TIMEOUT", "").strip()
    if text and not text.replace(".", "", 1).isdecimal():
        raise ValueError(f"WGPU_TENSOR_TIMEOUT={text!r} is not a number of seconds, or 0 for no limit.")
    return (float(text) or math.inf) if text else None


class Queue:
    def __init__(self, device: Any, largest_bytes: int) -> None:
        self._device = device
        self._largest_bytes = largest_bytes
        self._timeout = _timeout_from_environment()
        # A driver with no GPU behind it runs nothing. It serves to read machine code, and to time the host.
        self._checks_receipts = os.environ.get("WGPU_TENSOR_RECEIPTS") != "0"
        self._loss: str | None = None
        self._overdue: Read | None = None
        self._idle_staging: list[Any] = []
        self._submitted = self._finished = 0
        self._passes = 0
        self._receipts = self.allocate(4, wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC)
        module = device.create_shader_module(code=read_shader("receipt"))
        self._signer = device.create_compute_pipeline(layout="auto", compute={"module": module})
        self._signer_group = device.create_bind_group(
            layout=self._signer.get_bind_group_layout(0),
            entries=[{"binding": 0, "resource": {"buffer": self._receipts}}],
        )

    @property
    def backlog(self) -> int:
        return self._submitted - self._finished

    def check(self) -> None:
        check_process()
        if self._loss is not None:
            raise DeviceLostError(
                f"The GPU device was lost, with all its tensors: {self._loss}. Start the program again."
            )
        if self._overdue is not None:
            # wgpu would block the next submit behind that wait, out of reach of Ctrl-C.
            if not self._overdue.is_ready():
                raise TimeoutError("The GPU has still not finished the work for which a wait timed out.")
            self._overdue = None

    def catch_up(self, most_submits: int = 0) -> None:
        if self.backlog > most_submits:
            self.start_read(()).wait()

    def close(self) -> None:
        """A software driver crashes if the process ends while it compiles or runs a kernel."""
        with suppress(RuntimeError, TimeoutError, KeyboardInterrupt):
            self.catch_up()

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
        try:
            self._device.queue.write_buffer(buffer, offset, data)
        except wgpu.GPUError as error:
            raise self.explain(error) from None

    def begin(self) -> Any:
        self.check()
        return self._device.create_command_encoder()

    def sign(self, compute: Any) -> None:
        """Makes a compute pass count itself when it is done."""
        compute.set_pipeline(self._signer)
        compute.set_bind_group(0, self._signer_group)
        compute.dispatch_workgroups(1)

    def submit(self, encoder: Any, signed_passes: int = 0) -> None:
        try:
            # `finish` raises for what `submit` would abort on, such as a device that is known to be lost.
            self._device.queue.submit([encoder.finish()])
        except wgpu.GPUError as error:
            raise self.explain(error) from None
        self._submitted += 1
        self._passes += signed_passes

    def start_read(self, ranges: Sequence[Range]) -> Read:
        size = sum(part.size for part in ranges)
        # A read of the largest buffer has no room for the count, but another read comes with it.
        receipts = [Range(self._receipts, 0, 4)] if size < self._largest_bytes else []
        total = size + 4 * len(receipts)
        with uninterrupted():
            encoder = self.begin()
            if total <= _SMALL_READ_BYTES and self._idle_staging:
                staging = self._idle_staging.pop()
            else:
                staging = self.allocate(max(total, _SMALL_READ_BYTES), _STAGING)
            position = 0
            for part in (*ranges, *receipts):
                encoder.copy_buffer_to_buffer(part.buffer, part.offset, staging, position, part.size)
                position += part.size
            self.submit(encoder)
            return Read(self, staging, size, total)


class Read:
    def __init__(self, queue: Queue, staging: Any, size: int, total: int) -> None:
        self._queue = queue
        self._staging = staging
        self._size, self._total = size, total
        self._submitted, self._passes = queue._submitted, queue._passes
        self._seconds = queue._timeout or _PATIENCE_SECONDS + _PATIENCE_PER_SUBMIT * queue.backlog
        self._mapped = start_mapping(staging, total)

    def is_ready(self, within_seconds: float = 0) -> bool:
        # An interrupt inside `Event.wait` can leave it locked, which would stall wgpu-py's polling thread.
        with uninterrupted():
            return is_settled(self._mapped, within_seconds)

    def wait(self) -> memoryview:
        deadline = time.monotonic() + self._seconds
        while not self.is_ready(_WAIT_SLICE_SECONDS):
            if time.monotonic() > deadline:
                raise self._timed_out()
        return self._take()

    async def wait_async(self) -> memoryview:
        deadline = time.monotonic() + self._seconds
        while not self.is_ready():
            if time.monotonic() > deadline:
                raise self._timed_out()
            await async_sleep(_NAP_SECONDS)
        return self._take()

    def _timed_out(self) -> TimeoutError:
        self._queue._overdue = self
        return TimeoutError(
            f"The GPU did not finish its work within {self._seconds:g} seconds, and may have hung. If it is "
            "only slow, read again later, or set WGPU_TENSOR_TIMEOUT to more seconds, or to 0 for no limit."
        )

    @uninterrupted()  # wgpu-py's finalizers run here, and would swallow Ctrl-C
    def _take(self) -> memoryview:
        queue = self._queue
        try:
            self._mapped.sync_wait()
        except RuntimeError as error:
            queue._lose(f"a result could not be fetched ({error})")
        data = self._staging.read_mapped(0, self._total)
        self._staging.unmap()
        if self._total <= _SMALL_READ_BYTES:
            queue._idle_staging.append(self._staging)
        else:
            self._staging.destroy()
        del self._mapped, self._staging
        queue._finished = max(queue._finished, self._submitted)
        receipt = data[self._size :]
        if (
            queue._checks_receipts
            and receipt
            and int.from_bytes(receipt, "little") != self._passes % (1 << 32)
        ):
            queue._lose("it dropped some of its work, as when the system stops a kernel that runs too long")
        return data[: self._size]
