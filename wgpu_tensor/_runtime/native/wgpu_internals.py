"""All that we use of wgpu-py beyond its public API, which is why it is pinned to a minor version."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from typing import Any

from wgpu._async import async_sleep as async_sleep
from wgpu.backends.wgpu_native import _api, ffi, lib

from ..backend import RangeTuple

_NO_CHECKS = 0  # neither clamped indices nor a counter in each loop
_POLL_SECONDS = 50e-6
_ENTRIES = ffi.typeof("WGPUBindGroupEntry[]")
_DESCRIPTOR = ffi.typeof("WGPUBindGroupDescriptor *")


def create_bind_group(device: Any, layout: Any, ranges: Sequence[RangeTuple]) -> Any:
    """Through the C API, as is `record_dispatches`, since wgpu-py's wrappers make many Python calls."""
    entries = ffi.new(_ENTRIES, len(ranges))
    for index, (buffer, offset, size) in enumerate(ranges):
        entry = entries[index]
        entry.binding, entry.buffer, entry.offset, entry.size = index, buffer._internal, offset, size
    descriptor = ffi.new(_DESCRIPTOR)
    descriptor.layout, descriptor.entries, descriptor.entryCount = layout._internal, entries, len(ranges)
    group = _api.libf.wgpuDeviceCreateBindGroup(device._internal, descriptor)
    return ffi.gc(group, lib.wgpuBindGroupRelease)


def record_dispatches(compute_pass: Any, dispatches: Iterable[Any]) -> None:
    """A bad command makes its encoder invalid, and the error is raised when that is finished."""
    handle = compute_pass._internal
    for dispatch in dispatches:
        lib.wgpuComputePassEncoderSetPipeline(handle, dispatch.pipeline.native._internal)
        lib.wgpuComputePassEncoderSetBindGroup(handle, 0, dispatch.bind_group, 0, ffi.NULL)
        lib.wgpuComputePassEncoderDispatchWorkgroups(handle, *dispatch.grid)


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


def poll_without_blocking(device: Any) -> None:
    """Makes wgpu-py's polling thread sleep between polls, and never wait inside the driver."""
    poll = device._poller._poll_func

    def poll_soon(is_waiting: bool) -> None:
        if is_waiting:
            time.sleep(_POLL_SECONDS)
        poll(False)

    device._poller._poll_func = poll_soon


def stop_finalizers() -> None:
    _api.libf = None  # wgpu-py's own way to turn them off


def start_mapping(staging: Any, size: int) -> Any:
    """The promise of a buffer that a copy was just submitted to."""
    promise = staging.map_async("READ_NOSYNC", 0, size)  # plain "READ" would add an empty submit
    promise._call_soon_threadsafe = None  # an event loop may have closed before the GPU is done
    return promise


def is_settled(promise: Any, within_seconds: float) -> bool:
    return promise._thread_event.wait(within_seconds)
