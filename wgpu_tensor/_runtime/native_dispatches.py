"""Binds and records dispatches through wgpu's C API, without the many Python calls of wgpu-py's wrappers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from wgpu.backends.wgpu_native import _api, ffi, lib

from .backend import Binding

_ENTRIES = ffi.typeof("WGPUBindGroupEntry[]")
_DESCRIPTOR = ffi.typeof("WGPUBindGroupDescriptor *")


def create_bind_group(device: Any, layout: Any, ranges: Sequence[Binding]) -> Any:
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
