"""The backend on wgpu-py, which drives Vulkan, Metal and DX12."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import wgpu
from wgpu.backends.wgpu_native import lib
from wgpu.backends.wgpu_native.extras import set_instance_extras

from .backend import (
    SUBGROUPS,
    TIMESTAMPS,
    Adapter,
    Command,
    Dispatch,
    Handle,
    Limits,
    OutOfMemoryError,
    Range,
    ShaderError,
)

_KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "CPU": "software"}
_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_UNIFORM = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
_STAGING = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
_SMALL_READ_BYTES = 4096
_FEATURE_NAMES = {TIMESTAMPS: "timestamp-query", SUBGROUPS: "subgroup"}


def find_adapters(with_opengl: bool) -> list[Adapter]:
    if not os.environ.keys() & {"XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"}:
        # Mesa's layer that orders adapters asks the desktop, and prints errors where there is none.
        os.environ.setdefault("NODEVICE_SELECT", "1")
    if not with_opengl:
        # Probing OpenGL is slow and noisy. The call fails if another library started wgpu first.
        with suppress(RuntimeError):
            set_instance_extras(backends=["Primary"])
    found = map(_describe, wgpu.gpu.enumerate_adapters_sync())
    return [adapter for adapter in found if with_opengl or not adapter.backend.startswith("OpenGL")]


def _describe(adapter: Any) -> Adapter:
    info, limits = adapter.info, adapter.limits
    return Adapter(
        name=info["device"],
        vendor=info["vendor"],
        driver=info["description"],
        backend=info["backend_type"],
        kind=_KINDS.get(info["adapter_type"], "unknown"),
        limits=Limits(
            buffer_bytes=limits["max-buffer-size"],
            binding_bytes=limits["max-storage-buffer-binding-size"],
            storage_buffers=limits["max-storage-buffers-per-shader-stage"],
            features=frozenset(ours for ours, theirs in _FEATURE_NAMES.items() if theirs in adapter.features),
        ),
        features=frozenset(adapter.features),
        open=partial(NativeBackend, adapter),
    )


class _Pipeline:
    __slots__ = ("layout", "native")

    def __init__(self, native: Any, layout: Any) -> None:
        self.native = native
        self.layout = layout


class NativeBackend:
    def __init__(self, adapter: Any, limits: Limits) -> None:
        # wgpu-py grants the adapter's maxima unless asked for less, which would hide a kernel that
        # leans on them.
        self._device = adapter.request_device_sync(
            required_features=[_FEATURE_NAMES[each] for each in limits.features],
            required_limits={
                "max-buffer-size": limits.buffer_bytes,
                "max-storage-buffer-binding-size": limits.binding_bytes,
                "max-storage-buffers-per-shader-stage": limits.storage_buffers,
                "max-uniform-buffer-binding-size": 65536,
                "max-compute-invocations-per-workgroup": 256,
                "max-compute-workgroup-size-x": 256,
                "max-compute-workgroup-size-y": 256,
                "max-compute-workgroup-size-z": 64,
                "max-compute-workgroup-storage-size": 16384,
                "max-compute-workgroups-per-dimension": 65535,
                "min-storage-buffer-offset-alignment": 256,
                "min-uniform-buffer-offset-alignment": 256,
            },
        )
        self._queue = self._device.queue
        self.tick_ns = lib.wgpuQueueGetTimestampPeriod(self._queue._internal)  # wgpu-py has no call for it
        self._layouts: dict[tuple[bool, ...], tuple[Any, Any]] = {}
        self._idle_staging: list[Any] = []

    def create_buffer(self, size: int, uniform: bool = False) -> Handle:
        return self._allocate(size, _UNIFORM if uniform else _STORAGE)

    def _allocate(self, size: int, usage: int) -> Handle:
        try:
            return self._device.create_buffer(size=size, usage=usage)
        except wgpu.GPUError as error:
            if "memory" in str(error).lower():
                raise OutOfMemoryError(f"no room for a buffer of {size:,} bytes") from None
            raise

    def destroy_buffer(self, buffer: Handle) -> None:
        buffer.destroy()

    def write(self, buffer: Handle, offset: int, data: memoryview) -> None:
        self._queue.write_buffer(buffer, offset, data)

    def create_pipeline(self, source: str, writable: tuple[bool, ...]) -> Handle:
        group_layout, pipeline_layout = self._layouts_for(writable)
        try:
            stage = {"module": self._device.create_shader_module(code=source), "entry_point": "main"}
            native = self._device.create_compute_pipeline(layout=pipeline_layout, compute=stage)
        except wgpu.GPUError as error:
            raise ShaderError(str(error)) from None
        return _Pipeline(native, group_layout)

    def check_pipeline(self, pipeline: Handle) -> None:
        """`create_pipeline` has raised already."""

    def _layouts_for(self, writable: tuple[bool, ...]) -> tuple[Any, Any]:
        # An automatic layout would drop the bindings that a shader never uses.
        if writable not in self._layouts:
            types = ["uniform"] + ["storage" if flag else "read-only-storage" for flag in writable]
            entries = [
                {"binding": index, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for index, kind in enumerate(types)
            ]
            group = self._device.create_bind_group_layout(entries=entries)
            self._layouts[writable] = group, self._device.create_pipeline_layout(bind_group_layouts=[group])
        return self._layouts[writable]

    def create_bind_group(self, pipeline: Handle, ranges: Sequence[Range]) -> Handle:
        entries = [
            {"binding": index, "resource": {"buffer": buffer, "offset": offset, "size": size}}
            for index, (buffer, offset, size) in enumerate(ranges)
        ]
        return self._device.create_bind_group(layout=pipeline.layout, entries=entries)

    def submit(self, commands: Sequence[Command]) -> None:
        encoder = self._device.create_command_encoder()
        compute = None
        for command in commands:
            if isinstance(command, Dispatch):
                if compute is None:
                    compute = encoder.begin_compute_pass()
                _record(compute, command)
            else:
                if compute is not None:
                    compute.end()
                    compute = None
                encoder.copy_buffer_to_buffer(command.source, 0, command.destination, 0, command.size)
        if compute is not None:
            compute.end()
        self._queue.submit([encoder.finish()])

    def submit_timed(self, commands: Sequence[Command]) -> _NativeRead:
        count = 2 * sum(isinstance(command, Dispatch) for command in commands)
        queries = self._device.create_query_set(type="timestamp", count=count)
        ticks = self._allocate(8 * count, wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC)
        encoder, starts = self._device.create_command_encoder(), iter(range(0, count, 2))
        for command in commands:
            if isinstance(command, Dispatch):
                at = next(starts)
                places = {"beginning_of_pass_write_index": at, "end_of_pass_write_index": at + 1}
                compute = encoder.begin_compute_pass(timestamp_writes={"query_set": queries, **places})
                _record(compute, command)
                compute.end()
            else:
                encoder.copy_buffer_to_buffer(command.source, 0, command.destination, 0, command.size)
        encoder.resolve_query_set(queries, 0, count, ticks, 0)
        self._queue.submit([encoder.finish()])
        return self.start_read([Range(ticks, 0, 8 * count)])

    def start_read(self, ranges: Sequence[Range]) -> _NativeRead:
        size = sum(part.size for part in ranges)
        reusable = size <= _SMALL_READ_BYTES
        if reusable and self._idle_staging:
            staging = self._idle_staging.pop()
        else:
            staging = self._allocate(max(size, _SMALL_READ_BYTES), _STAGING)
        encoder = self._device.create_command_encoder()
        position = 0
        for part in ranges:
            encoder.copy_buffer_to_buffer(part.buffer, part.offset, staging, position, part.size)
            position += part.size
        self._queue.submit([encoder.finish()])
        return _NativeRead(staging, size, self._idle_staging if reusable else None)


def _record(compute: Any, dispatch: Dispatch) -> None:
    compute.set_pipeline(dispatch.pipeline.native)
    compute.set_bind_group(0, dispatch.bind_group)
    compute.dispatch_workgroups(*dispatch.grid)


class _NativeRead:
    def __init__(self, staging: Any, size: int, idle: list[Any] | None) -> None:
        self._staging = staging
        self._size = size
        self._idle = idle
        # Plain "READ" would add an empty submit, which the copy just submitted makes needless.
        self._mapped = staging.map_async("READ_NOSYNC", 0, size)

    def wait(self) -> memoryview:
        self._mapped.sync_wait()
        return self._take()

    async def wait_async(self) -> memoryview:
        await self._mapped
        return self._take()

    def _take(self) -> memoryview:
        data = self._staging.read_mapped(0, self._size)
        self._staging.unmap()
        if self._idle is None:
            self._staging.destroy()
        else:
            self._idle.append(self._staging)
        return data
