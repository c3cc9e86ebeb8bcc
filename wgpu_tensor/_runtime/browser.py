"""The backend on the browser's WebGPU. `web/backend.js` is its other half.

The browser reports errors late, and only `check_pipelines` waits for them. Otherwise running out of
memory, a bad shader and any other error are all raised by the next read.
"""

from __future__ import annotations

import asyncio
import itertools
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from functools import cache
from typing import Any

import js
from pyodide.ffi import JsException, can_run_sync

from .backend import (
    Adapter,
    Command,
    CommandList,
    DeviceLostError,
    Dispatch,
    Handle,
    Limits,
    OutOfMemoryError,
    Range,
    RangeTuple,
    with_directives,
)
from .javascript import block_on, load_script, require_blocking
from .patience import seconds_for, timed_out, timeout_from_environment
from .shader_errors import shader_error

_DISPATCH, _COPY, _BIND, _RELEASE = range(4)
_SOFTWARE_NAMES = ("swiftshader", "llvmpipe", "lavapipe", "basic render")

ChooseLimits = Callable[[Adapter], Limits]


def find_adapters(choose_limits: ChooseLimits) -> list[Adapter]:
    if not _has_webgpu():
        return []
    discovery = _discovery(choose_limits)
    if not discovery.done():
        require_blocking("Opening the GPU")
        block_on(discovery)
    return discovery.result()


async def start(choose_limits: ChooseLimits) -> None:
    """Makes sure that `find_adapters` will not have to wait."""
    if _has_webgpu():
        await asyncio.shield(_discovery(choose_limits))


def _has_webgpu() -> bool:
    return bool(getattr(getattr(js, "navigator", None), "gpu", None))


@cache
def _discovery(choose_limits: ChooseLimits) -> asyncio.Future[list[Adapter]]:
    """One for all tasks, since a second may ask while the first is waiting."""
    return asyncio.ensure_future(discover(choose_limits))


async def discover(choose_limits: ChooseLimits) -> list[Adapter]:
    """Opens a new device at once, so that `Adapter.open` never has to wait."""
    found = await load_script("backend.js").discover()
    if found is None:
        return []

    def open_backend(limits: Limits) -> BrowserBackend:
        if any(asked > has for asked, has in zip(astuple(limits), astuple(granted), strict=True)):
            raise RuntimeError(f"The browser's GPU is already open with {granted}, below {limits}.")
        return backend

    name = found.description or f"{found.vendor} {found.architecture}".strip() or "unnamed adapter"
    adapter = Adapter(
        name=name,
        vendor=found.vendor,
        driver=found.architecture,
        backend="WebGPU",
        kind="unknown",  # browsers do not tell a discrete GPU from an integrated one
        limits=Limits(
            buffer_bytes=int(found.limits.maxBufferSize),
            binding_bytes=int(found.limits.maxStorageBufferBindingSize),
            storage_buffers=found.limits.maxStorageBuffersPerShaderStage,
            workgroup_bytes=found.limits.maxComputeWorkgroupStorageSize,
            features=frozenset([*found.features, *found.languageFeatures]),
        ),
        features=frozenset(found.features),
        open=open_backend,
        maker=found.vendor,
    )
    if found.fallback or any(word in f"{name} {adapter.driver}".lower() for word in _SOFTWARE_NAMES):
        adapter = replace(adapter, kind="software")
    granted = choose_limits(adapter)
    try:
        sizes = granted.buffer_bytes, granted.binding_bytes, granted.storage_buffers, granted.workgroup_bytes
        device = await found.open(*sizes, *granted.features)
    except JsException as error:
        raise RuntimeError(f"The browser could not open {adapter}: {error.message}") from None
    backend = BrowserBackend(device)
    return [adapter]


class _Handle:
    """An index into the JavaScript table."""

    __slots__ = ("_dropped", "index")

    def __init__(self, index: int, dropped: deque[int]) -> None:
        self.index = index
        self._dropped = dropped

    def __del__(self) -> None:
        self._dropped.append(self.index)


class BrowserBackend:
    tick_ns = 1.0

    def __init__(self, script: Any) -> None:
        self._script = script
        # Looking a method up through a proxy costs as much as calling it.
        self._submit = script.submit
        self._write = script.write
        self._unused_indices = itertools.count()
        self._free_indices: list[int] = []
        self._dropped: deque[int] = deque()
        # Bind groups to make, which go to JavaScript with the next submit.
        self._deferred: list[int] = []
        self._unawaited: set[_Handle] = set()  # pipelines that no submit has used yet
        self._timeout = timeout_from_environment()
        self._marker: Any = None  # follows `_marked_submits`, and `_unread_submits` follow it
        self._unread_submits = self._marked_submits = 0

    def _new_handle(self) -> _Handle:
        index = self._free_indices.pop() if self._free_indices else next(self._unused_indices)
        return _Handle(index, self._dropped)

    def check(self) -> None:
        """The next read reports a loss."""

    def catch_up(self, most_submits: int = 0) -> None:
        """Does not wait: other tasks would run meanwhile, and could re-enter the device's lock."""

    def keep_pace(self, most_submits: int) -> None:
        """Waits for one batch of submits while the next keeps the device busy."""
        if self._unread_submits >= most_submits and can_run_sync():
            marker, seconds = self._marker, self._timeout or seconds_for(self._marked_submits)
            self._marker, self._marked_submits, self._unread_submits = (
                self._script.mark(),
                self._unread_submits,
                0,
            )
            if marker is not None and block_on(marker.within(seconds)):
                raise timed_out(seconds)

    def create_buffer(self, size: int, uniform: bool = False) -> Handle:
        buffer = self._new_handle()
        self._script.createBuffer(buffer.index, size, uniform)
        return buffer

    def destroy_buffer(self, buffer: Handle) -> None:
        # Firefox refuses to make a bind group of a destroyed buffer, even one that is never used.
        if self._deferred:
            self.submit(())
        self._script.destroyBuffer(buffer.index)

    def write(self, buffer: Handle, offset: int, data: memoryview) -> None:
        # JavaScript would be handed the raw span of a strided view.
        if not data.c_contiguous:
            raise ValueError("Only contiguous bytes can be written to a buffer.")
        self._write(buffer.index, offset, data)

    def write_js(self, buffer: Handle, offset: int, data: Any) -> None:
        """Writes a JavaScript ArrayBuffer, without copying it into Python's heap."""
        self._script.writeJs(buffer.index, offset, data)

    def create_pipeline(self, source: str, writable: tuple[bool, ...], trusted: bool = False) -> Handle:
        pipeline = self._new_handle()
        access = "".join("w" if flag else "r" for flag in writable)
        self._script.createPipeline(pipeline.index, with_directives(source), access)
        self._unawaited.add(pipeline)
        return pipeline

    def await_pipelines(self, pipelines: Sequence[Handle]) -> None:
        """Commands queue up in JavaScript until their pipelines are ready."""

    def check_pipelines(self, pipelines: Sequence[Handle]) -> None:
        for pipeline in pipelines if can_run_sync() else ():
            if failure := block_on(self._script.checkPipeline(pipeline.index)):
                raise _exception_for(failure)

    def hold_submits(self, is_holding: bool) -> None:
        """The browser sends all of a task's submits to the GPU's process together."""

    def create_bind_group(self, pipeline: Handle, ranges: Sequence[RangeTuple]) -> Handle:
        group = self._new_handle()
        self._deferred += (_BIND, group.index, pipeline.index, len(ranges), *_pack_ranges(ranges))
        return group

    def submit(self, commands: Sequence[Command]) -> None:
        self._send(self._submit, commands)

    def submit_timed(self, commands: Sequence[Command]) -> _BrowserRead:
        count = 2 * sum(isinstance(command, Dispatch) for command in commands)
        return self._read(self._send(self._script.submitTimed, commands, count), 8 * count)

    def _send(self, submit: Any, commands: Sequence[Command], *arguments: int) -> Any:
        encoded = commands.encoded if type(commands) is CommandList else None
        if encoded is None:
            encoded = self._encoded(commands)
            if type(commands) is CommandList:
                commands.encoded = encoded
        # Releases come last, since a deferred bind group may name a handle dropped since.
        released = [self._dropped.popleft() for _ in range(len(self._dropped))]
        words, self._deferred = array("I", self._deferred) + encoded, []
        words.extend((_RELEASE, len(released), *released))
        answer = submit(words, *arguments)
        self._free_indices += released
        self._unread_submits += 1
        return answer

    def _encoded(self, commands: Sequence[Command]) -> array[int]:
        words: list[int] = []
        for command in commands:
            if isinstance(command, Dispatch):
                pipeline, group, (x, y, z) = command
                words += (_DISPATCH, pipeline.index, group.index, x, y, z)
                if pipeline in self._unawaited:
                    self._unawaited.remove(pipeline)
                    self._script.awaitPipeline(pipeline.index)
            else:
                words += (_COPY, command.source.index, command.destination.index, command.size)
        return array("I", words)

    def start_read(self, ranges: Sequence[Range]) -> _BrowserRead:
        size = sum(part.size for part in ranges)
        return self._read(self._script.startRead(array("I", _pack_ranges(ranges)), size), size)

    def _read(self, script: Any, size: int) -> _BrowserRead:
        seconds = self._timeout or seconds_for(self._unread_submits + self._marked_submits)
        self._unread_submits = self._marked_submits = 0
        self._marker = None  # whoever reads keeps pace by that
        return _BrowserRead(script, size, seconds)


def _pack_ranges(ranges: Sequence[RangeTuple]) -> list[int]:
    words: list[int] = []
    for buffer, offset, size in ranges:
        words += (buffer.index, offset, size)
    return words


class _BrowserRead:
    def __init__(self, script: Any, size: int, seconds: float) -> None:
        self._script = script
        self._size = size
        self._seconds = seconds

    def wait(self) -> memoryview:
        try:
            require_blocking("Reading from the GPU")
            failure = block_on(self._script.within(self._seconds))
        except BaseException:
            self._script.abandon()
            raise
        return self._take(failure)

    async def wait_async(self) -> memoryview:
        try:
            failure = await self._script.within(self._seconds)
        except BaseException:
            self._script.abandon()
            raise
        return self._take(failure)

    def _take(self, failure: Any) -> memoryview:
        if failure is not None and failure.kind == "timeout":
            self._script.abandon()
            raise timed_out(self._seconds)
        if failure is not None:
            raise _exception_for(failure)
        data = bytearray(self._size)
        self._script.take(data)
        return memoryview(data)


def _exception_for(failure: Any) -> RuntimeError:
    if failure.kind == "shader":
        return shader_error(failure.message, failure.source)
    if failure.kind == "memory":
        return OutOfMemoryError(
            f"The GPU is out of memory: {failure.message}. Results computed since then are invalid. "
            "Drop those tensors and call `wgpu_tensor.webgpu.empty_cache()`."
        )
    if failure.kind == "lost":
        return DeviceLostError(
            f"The GPU device was lost, with all its tensors ({failure.message}). "
            "Reload the page, or restart the kernel."
        )
    return RuntimeError(f"WebGPU refused a command: {failure.message}")
