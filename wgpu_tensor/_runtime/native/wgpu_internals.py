"""All that we use of wgpu-py beyond its public API, which is why it is pinned to a minor version."""

from __future__ import annotations

import ctypes
import itertools
import re
from collections import deque
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from cffi import model
from wgpu._async import async_sleep as async_sleep
from wgpu.backends.wgpu_native import _api, ffi, lib

from ..backend import Command, Dispatch, RangeTuple

_NO_CHECKS = 0  # neither clamped indices nor a counter in each loop


class _NamedTypes(dict[str, Any]):
    """cffi's cache of types. It parses hundreds of typedefs for each miss, which adds up to half a second."""

    def __missing__(self, text: str) -> Any:
        found = re.fullmatch(r"(WGPU\w+) ?(\*|\[\])?", text)
        try:
            kind = ffi._parser._declarations[f"typedef {found and found[1]}"][0]
            if found and found[2]:
                kind = model.PointerType(kind) if found[2] == "*" else model.ArrayType(kind, None)
            with ffi._lock:
                return self.setdefault(text, (ffi._get_cached_btype(kind), False))
        except AttributeError:
            raise KeyError(text) from None


ffi._parsed_types = _NamedTypes(ffi._parsed_types)
_ENTRIES = ffi.typeof("WGPUBindGroupEntry[]")
_DESCRIPTOR = ffi.typeof("WGPUBindGroupDescriptor *")


def _address(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def _argument(pointer: Any) -> Any:
    return ctypes.c_void_p.from_param(_address(pointer))


# Recording is three calls for each dispatch, so the cost of a call is most of it. Through ctypes, with
# arguments that are converted already, that is half of cffi's. They are brief, and so keep the GIL.
_set_pipeline, _set_bind_group, _dispatch = (
    ctypes.PYFUNCTYPE(None)(_address(getattr(lib, f"wgpuComputePassEncoder{name}")))
    for name in ("SetPipeline", "SetBindGroup", "DispatchWorkgroups")
)
_ZERO, _NULL = ctypes.c_uint32.from_param(0), _argument(ffi.NULL)

# Dispatches as the arguments of those calls. It does not keep their pipelines and bind groups alive.
Pass: TypeAlias = list[tuple[Any, ...]]


class Compiled:
    __slots__ = ("_native", "argument")

    def __init__(self, native: Any) -> None:
        self._native = native
        self.argument = _argument(native._internal)


class BindGroup:
    __slots__ = ("_native", "argument")

    def __init__(self, device: Any, layout: Any, ranges: Sequence[RangeTuple]) -> None:
        entries = ffi.new(_ENTRIES, len(ranges))
        for index, (buffer, offset, size) in enumerate(ranges):
            entry = entries[index]
            entry.binding, entry.buffer, entry.offset, entry.size = index, buffer._internal, offset, size
        descriptor = ffi.new(_DESCRIPTOR)
        descriptor.layout, descriptor.entries, descriptor.entryCount = layout._internal, entries, len(ranges)
        group = _api.libf.wgpuDeviceCreateBindGroup(device._internal, descriptor)
        self._native = ffi.gc(group, lib.wgpuBindGroupRelease)
        self.argument = _argument(group)


@lru_cache(1024)
def _grid_arguments(grid: tuple[int, int, int]) -> tuple[Any, ...]:
    return tuple(map(ctypes.c_uint32.from_param, grid))


def as_pass(dispatches: Iterable[Any]) -> Pass:
    return [
        (pipeline.compiled.argument, group.argument, *_grid_arguments(grid))
        for pipeline, group, grid in dispatches
    ]


def in_passes(commands: Sequence[Command], last: Dispatch) -> list[Any]:
    """Each run of dispatches becomes a `Pass` that ends with `last`. Copies stay as they are."""
    parts: list[Any] = []
    for kind, run in itertools.groupby(commands, type):
        own = list(run)
        parts += [as_pass([*own, last])] if kind is Dispatch else own
    return parts


class Encoder:
    """A bad command makes it invalid, and `finish` raises the error."""

    __slots__ = ("_handle",)

    def __init__(self, device: Any) -> None:
        handle = _api.libf.wgpuDeviceCreateCommandEncoder(device._internal, ffi.NULL)
        self._handle = ffi.gc(handle, lib.wgpuCommandEncoderRelease)

    def compute(self, dispatches: Pass, queries: Any = None, first_query: int = 0) -> None:
        """With `queries`, it writes a timestamp before and after."""
        descriptor = ffi.NULL
        if queries is not None:
            writes = ffi.new("WGPUPassTimestampWrites *")
            writes.querySet = queries._internal
            writes.beginningOfPassWriteIndex, writes.endOfPassWriteIndex = first_query, first_query + 1
            descriptor = ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": writes})
        compute = lib.wgpuCommandEncoderBeginComputePass(self._handle, descriptor)
        handle, set_pipeline, set_bind_group, dispatch = (
            _argument(compute),
            _set_pipeline,
            _set_bind_group,
            _dispatch,
        )
        for pipeline, group, x, y, z in dispatches:
            set_pipeline(handle, pipeline)
            set_bind_group(handle, _ZERO, group, _NULL, _NULL)
            dispatch(handle, x, y, z)
        lib.wgpuComputePassEncoderEnd(compute)
        lib.wgpuComputePassEncoderRelease(compute)

    def copy(self, source: Any, start: int, destination: Any, position: int, size: int) -> None:
        lib.wgpuCommandEncoderCopyBufferToBuffer(
            self._handle, source._internal, start, destination._internal, position, size
        )

    def resolve(self, queries: Any, count: int, destination: Any) -> None:
        lib.wgpuCommandEncoderResolveQuerySet(
            self._handle, queries._internal, 0, count, destination._internal, 0
        )

    def finish(self) -> Any:
        return ffi.gc(
            _api.libf.wgpuCommandEncoderFinish(self._handle, ffi.NULL), lib.wgpuCommandBufferRelease
        )


def _callback_to(builtin: Any, signature: str, info_type: str) -> tuple[Any, Any]:
    """A callback that runs no Python code, which would swallow Ctrl-C. Keep both until it has been called."""
    callback = ffi.callback(signature, builtin)  # C lets it ignore the other arguments
    info = ffi.new(f"{info_type} *", {"mode": lib.WGPUCallbackMode_AllowProcessEvents})
    info.callback = ffi.cast(ffi.typeof(info.callback), callback)
    return callback, info


class RawQueue:
    """Callbacks come only within `submit` and `poll`, on the thread that calls them."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._handle = device.queue._internal
        # An item for each submit that the device has yet to finish. No Python code counts them down, so
        # neither Ctrl-C nor another thread can leave the count wrong.
        self.unfinished: list[None] = []
        self._callback, self._on_done = _callback_to(
            self.unfinished.pop, "void()", "WGPUQueueWorkDoneCallbackInfo"
        )

    def submit(self, command_buffers: list[Any]) -> None:
        _api.libf.wgpuQueueSubmit(self._handle, len(command_buffers), command_buffers)
        try:
            self.unfinished.append(None)
        finally:
            lib.wgpuQueueOnSubmittedWorkDone(self._handle, self._on_done[0])

    def write(self, buffer: Any, offset: int, data: memoryview) -> None:
        _api.libf.wgpuQueueWriteBuffer(
            self._handle, buffer._internal, offset, ffi.from_buffer(data), data.nbytes
        )

    def poll(self) -> None:
        """Never blocks. That would hold up other threads' submits and Ctrl-C, and can hang on Metal."""
        lib.wgpuDevicePoll(self._device._internal, False, ffi.NULL)


class Staging:
    """A buffer that results are copied to. It must be kept from `start_mapping` until it has `statuses`."""

    def __init__(self, buffer: Any) -> None:
        self.buffer = buffer
        self.statuses = deque[int]()
        self._callback, self._on_mapped = _callback_to(
            self.statuses.append, "void(int)", "WGPUBufferMapCallbackInfo"
        )

    def start_mapping(self, size: int) -> None:
        _api.libf.wgpuBufferMapAsync(self.buffer._internal, lib.WGPUMapMode_Read, 0, size, self._on_mapped[0])

    def take(self, size: int) -> memoryview | None:
        """Its first bytes, or None if the mapping failed. It can then be used again."""
        if self.statuses.pop() != lib.WGPUMapAsyncStatus_Success:
            return None
        mapped = lib.wgpuBufferGetConstMappedRange(self.buffer._internal, 0, size)
        data = bytearray(ffi.buffer(mapped, size))
        lib.wgpuBufferUnmap(self.buffer._internal)
        return memoryview(data)


def create_trusted_module(device: Any, source: str) -> Any:
    """With no checks, for code that keeps every index in range and ends every loop, whatever its data."""
    text = ffi.new("char[]", source.encode())
    wgsl = ffi.new("WGPUShaderSourceWGSL *")
    wgsl.chain.sType = lib.WGPUSType_ShaderSourceWGSL
    wgsl.code.data, wgsl.code.length = text, len(text) - 1
    descriptor = ffi.new("WGPUShaderModuleDescriptor *")
    descriptor.nextInChain = ffi.cast("WGPUChainedStruct *", wgsl)
    handle = _api.libf.wgpuDeviceCreateShaderModuleTrusted(device._internal, descriptor, _NO_CHECKS)
    return _api.GPUShaderModule("", handle, device)


def timestamp_period_ns(device: Any) -> float:
    return lib.wgpuQueueGetTimestampPeriod(device.queue._internal)


def keep_for_good(owner_of_callbacks: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner_of_callbacks))


def stop_finalizers() -> None:
    _api.libf = None  # wgpu-py's own way to turn them off
