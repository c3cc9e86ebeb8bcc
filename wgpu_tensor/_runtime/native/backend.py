"""Finds and opens wgpu-py's adapters, and makes their pipelines and commands."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

from ..._support.assets import read_shader
from ..backend import (
    FLOAT16,
    PACKED_DOTS,
    SUBGROUPS,
    TIMESTAMPS,
    Adapter,
    Command,
    CommandList,
    Copy,
    Dispatch,
    Handle,
    Limits,
    Range,
    RangeTuple,
    ShaderError,
    UnusableAdapterError,
)
from ..shader_errors import shader_error
from .compilers import Compilers
from .queue import Queue, Read, check_process, refuse_forks
from .wgpu_internals import (
    BindGroup,
    Compiled,
    as_pass,
    create_trusted_module,
    in_passes,
    timestamp_period_ns,
)

_KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "CPU": "software"}
_MAKERS = {  # by Vulkan's and DXGI's vendor ID
    0x1002: "amd",
    0x1010: "img-tec",
    0x106B: "apple",
    0x10DE: "nvidia",
    0x13B5: "arm",
    0x14E4: "broadcom",
    0x1AE0: "google",
    0x5143: "qualcomm",
    0x8086: "intel",
}
_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_UNIFORM = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
_FEATURE_NAMES = {TIMESTAMPS: "timestamp-query", SUBGROUPS: "subgroup", FLOAT16: "shader-f16"}


def find_adapters(with_opengl: bool) -> list[Adapter]:
    if not os.environ.keys() & {"XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"}:
        # Mesa's layer that orders adapters asks the desktop, and prints errors where there is none.
        os.environ.setdefault("NODEVICE_SELECT", "1")
    if not with_opengl:
        # Probing OpenGL is slow and noisy. The call fails if another library started wgpu first.
        with suppress(RuntimeError):
            set_instance_extras(backends=["Primary"])
    refuse_forks()
    found = map(_describe, wgpu.gpu.enumerate_adapters_sync())
    return [adapter for adapter in found if with_opengl or not adapter.backend.startswith("OpenGL")]


def _describe(adapter: Any) -> Adapter:
    info, limits = adapter.info, adapter.limits
    granted = [ours for ours, theirs in _FEATURE_NAMES.items() if theirs in adapter.features]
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
            workgroup_bytes=limits["max-compute-workgroup-storage-size"],
            features=frozenset([*granted, PACKED_DOTS]),
        ),
        features=frozenset(adapter.features),
        open=partial(_open, adapter),
        maker=_MAKERS.get(info["vendor_id"], ""),
    )


def _open(adapter: Any, limits: Limits) -> NativeBackend:
    check_process()
    try:
        return NativeBackend(adapter, limits)
    except (wgpu.GPUError, RuntimeError) as error:
        reason = " ".join(str(error).split()).removesuffix(".")
        raise UnusableAdapterError(f"{_describe(adapter)} could not be opened: {reason}.") from None


class _Pipeline:
    def __init__(self, job: Future[Compiled], layout: Any) -> None:
        self.job = job
        self.layout = layout

    @cached_property
    def compiled(self) -> Compiled:
        return self.job.result()


def _compile(device: Any, source: str, layout: Any, trusted: bool) -> Compiled:
    try:
        module = (
            create_trusted_module(device, source) if trusted else device.create_shader_module(code=source)
        )
        stage = {"module": module, "entry_point": "main"}
        return Compiled(device.create_compute_pipeline(layout=layout, compute=stage))
    except wgpu.GPUError as error:
        raise shader_error(str(error), source) from None


class NativeBackend:
    def __init__(self, adapter: Any, limits: Limits) -> None:
        # wgpu-py grants the adapter's maxima unless asked for less, which would hide a kernel that
        # leans on them.
        self._device = adapter.request_device_sync(
            required_features=[_FEATURE_NAMES[each] for each in limits.features - {PACKED_DOTS}],
            required_limits={
                "max-buffer-size": limits.buffer_bytes,
                "max-storage-buffer-binding-size": limits.binding_bytes,
                "max-storage-buffers-per-shader-stage": limits.storage_buffers,
                "max-uniform-buffer-binding-size": 65536,
                "max-compute-invocations-per-workgroup": 256,
                "max-compute-workgroup-size-x": 256,
                "max-compute-workgroup-size-y": 256,
                "max-compute-workgroup-size-z": 64,
                "max-compute-workgroup-storage-size": limits.workgroup_bytes,
                "max-compute-workgroups-per-dimension": 65535,
                "min-storage-buffer-offset-alignment": 256,
                "min-uniform-buffer-offset-alignment": 256,
            },
        )
        self._queue = Queue(self._device, limits.buffer_bytes)
        weakref.finalize(self, self._queue.close)  # also at exit
        self.tick_ns = timestamp_period_ns(self._device)
        self._layouts: dict[tuple[bool, ...], tuple[Any, Any]] = {}
        self._compilers = Compilers()
        # Makes a compute pass count itself when it is done. It reads no parameters.
        signer = self.create_pipeline(read_shader("receipt"), (True,))
        ranges = [(self.create_buffer(16, uniform=True), 0, 16), (self._queue.receipts, 0, 4)]
        self._receipt = Dispatch(signer, self.create_bind_group(signer, ranges), (1, 1, 1))

    def check(self) -> None:
        self._queue.check()

    def catch_up(self, most_submits: int = 0) -> None:
        self._queue.catch_up(most_submits)

    def keep_pace(self, most_submits: int) -> None:
        self._queue.check()
        self._queue.catch_up(most_submits)

    def create_buffer(self, size: int, uniform: bool = False) -> Handle:
        return self._queue.allocate(size, _UNIFORM if uniform else _STORAGE)

    def destroy_buffer(self, buffer: Handle) -> None:
        check_process()
        self._queue.send_held()
        buffer.destroy()

    def write(self, buffer: Handle, offset: int, data: memoryview) -> None:
        self._queue.write(buffer, offset, data)

    def create_pipeline(self, source: str, writable: tuple[bool, ...], trusted: bool = False) -> Handle:
        self.check()
        group_layout, pipeline_layout = self._layouts_for(writable)
        return _Pipeline(
            self._compilers.start(_compile, self._device, source, pipeline_layout, trusted), group_layout
        )

    def await_pipelines(self, pipelines: Sequence[Handle]) -> None:
        self._compilers.wait([each.job for each in pipelines])
        for pipeline in pipelines:
            if isinstance(error := pipeline.job.exception(), ShaderError):
                self.submit(())  # raises if the cause is a lost device
                raise ShaderError(*error.args)

    check_pipelines = await_pipelines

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

    def create_bind_group(self, pipeline: Handle, ranges: Sequence[RangeTuple]) -> Handle:
        try:
            return BindGroup(self._device, pipeline.layout, ranges)
        except wgpu.GPUError as error:
            self.submit(())
            raise self._queue.explain(error) from None

    def submit(self, commands: Sequence[Command]) -> None:
        parts = commands.encoded if type(commands) is CommandList else None
        if parts is None:
            parts = in_passes(commands, self._receipt)
            if type(commands) is CommandList:
                commands.encoded = parts
        encoder, passes = self._queue.begin(), 0
        for part in parts:
            if type(part) is Copy:
                encoder.copy(part.source, 0, part.destination, 0, part.size)
            else:
                encoder.compute(part)
                passes += 1
        self._queue.submit(encoder, passes)

    def hold_submits(self, is_holding: bool) -> None:
        self._queue.is_holding = is_holding
        if not is_holding:
            self._queue.send_held()

    def submit_timed(self, commands: Sequence[Command]) -> Read:
        count = 2 * sum(isinstance(command, Dispatch) for command in commands)
        encoder, starts = self._queue.begin(), iter(range(0, count, 2))
        queries = self._device.create_query_set(type="timestamp", count=count)
        ticks = self._queue.allocate(8 * count, wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC)
        for command in commands:
            if isinstance(command, Dispatch):
                encoder.compute(as_pass([command]), queries, next(starts))
            else:
                encoder.copy(command.source, 0, command.destination, 0, command.size)
        self._queue.submit(encoder)
        encoder = self._queue.begin()  # Metal may give zeros for timestamps of the submit that resolves them
        encoder.resolve(queries, count, ticks)
        self._queue.submit(encoder)
        return self.start_read([Range(ticks, 0, 8 * count)])

    def start_read(self, ranges: Sequence[Range]) -> Read:
        return self._queue.start_read(ranges)
