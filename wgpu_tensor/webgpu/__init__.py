"""The GPUs of this machine, their memory and their counters; `torch.cuda`'s counterpart."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from .._core import run_eagerly
from .._executors import registry
from .._executors.registry import DeviceLike
from .._executors.webgpu.autotune import Autotuner, default_cache
from .._executors.webgpu.executor import GpuExecutor
from .._graph.device import device as _Device
from .._runtime import adapters
from .._runtime.adapters import start
from .._runtime.backend import DeviceLostError, OutOfMemoryError, ShaderError
from .._runtime.gpu import Stats
from .._runtime.interrupts import uninterrupted
from .._runtime.pool import BufferPool
from ._kernel import Kernel
from ._self_test import failed_checks

__all__ = [
    "DeviceLostError",
    "DeviceProperties",
    "OutOfMemoryError",
    "ShaderError",
    "autotune",
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_name",
    "get_device_properties",
    "is_available",
    "kernel",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "start",
    "stats",
    "synchronize",
]

registry.self_test = failed_checks  # it is written in ops, which the registry lies below


@dataclass(frozen=True)
class DeviceProperties:
    """An adapter, and the limits with which it was opened."""

    name: str
    vendor: str
    driver: str
    backend: str  # "Vulkan", "Metal", "D3D12", "OpenGL" or, in a browser, "WebGPU"
    kind: str  # "discrete", "integrated", "software" or "unknown"
    features: frozenset[str]
    max_buffer_size: int  # the most bytes that one tensor can hold
    max_binding_size: int  # kernels take a larger tensor in pieces

    @property
    def total_memory(self) -> float:
        """NaN, with a warning: WebGPU does not tell it."""
        return _unknown("WebGPU does not tell a GPU's total memory")


def _unknown(reason: str) -> float:
    """Stands for a figure that scripts log and that we cannot know."""
    warnings.warn(f"{reason}, so it is given as NaN.", stacklevel=3)
    return math.nan


def _index(device: DeviceLike) -> int | None:
    if device is None:
        return None
    named = _Device(device)
    if named.type == "cpu":
        raise ValueError("Expected a webgpu device, but got: cpu")
    return named.index


def _executor(device: DeviceLike) -> GpuExecutor:
    return registry.gpu_executor(_index(device))


def is_available() -> bool:
    """Whether there is an adapter, be it a software driver, that is not known to be unusable."""
    return adapters.has_usable_adapter()


def device_count() -> int:
    """The number of adapters. One GPU counts once for each backend that drives it."""
    return len(adapters.usable_adapters())


def current_device() -> int:
    """The index of the adapter that "webgpu" means."""
    return _executor(None).device.index or 0


def get_device_properties(device: DeviceLike = None) -> DeviceProperties:
    """Describes an adapter, and opens it if need be."""
    gpu = _executor(device).gpu
    found = gpu.adapter
    sizes = gpu.limits.buffer_bytes, gpu.limits.binding_bytes
    return DeviceProperties(
        found.name, found.vendor, found.driver, found.backend, found.kind, found.features, *sizes
    )


def get_device_name(device: DeviceLike = None) -> str:
    """The driver's name for an adapter."""
    return get_device_properties(device).name


def synchronize(device: DeviceLike = None) -> None:
    """Runs all pending work, and waits for it."""
    run_eagerly("waits for the device")
    for executor in registry.opened() if device is None else [_executor(device)]:
        executor.synchronize()


def _settled_pool(device: DeviceLike) -> BufferPool:
    run_eagerly("asks about the device's memory")
    executor = _executor(device)
    with executor.gpu.lock:
        executor.flush()
        with uninterrupted():
            executor.gpu.pool.collect()
    return executor.gpu.pool


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that tensors hold on the GPU, once pending work has started."""
    return _settled_pool(device).allocated_bytes if is_available() else 0


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The most that `memory_allocated` has been, counting the kernels' temporaries."""
    return _settled_pool(device).peak_bytes if is_available() else 0


def memory_reserved(device: DeviceLike = None) -> int:
    """The bytes of all our buffers, idle ones included."""
    return _settled_pool(device).reserved_bytes if is_available() else 0


def max_memory_reserved(device: DeviceLike = None) -> int:
    """The most that `memory_reserved` has been."""
    return _settled_pool(device).peak_reserved_bytes if is_available() else 0


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Starts `max_memory_allocated` and `max_memory_reserved` again from the present figures."""
    pool = _settled_pool(device)
    pool.peak_bytes, pool.peak_reserved_bytes = pool.allocated_bytes, pool.reserved_bytes


def empty_cache() -> None:
    """Gives the idle buffers back to the driver."""
    for executor in registry.opened():
        with executor.gpu.lock, uninterrupted():
            _settled_pool(executor.device).trim(0)


def autotune(
    enabled: bool = True, *, cache: str | os.PathLike[str] | None = None, device: DeviceLike = None
) -> None:
    """From now on, times a few kernels for each new kind of large matmul or convolution, and uses the best.

    Choices are kept in the file `cache`, by default in the user's cache folder. A trial takes seconds, and
    holds up other threads. Results may differ in their last bits from one choice to another.
    """
    executor = _executor(device)
    if enabled and executor.gpu.adapter.backend == "WebGPU":
        raise RuntimeError("Autotuning is not available in a browser.")
    with executor.gpu.lock:
        executor.flush()
        executor.autotuner = Autotuner(executor.gpu, cache or default_cache()) if enabled else None
        executor.configure(executor.tuning)


def stats() -> dict[str, int]:
    """Running totals over all GPUs. Work that is still pending is not counted."""
    run_eagerly("reads the device's counters")
    each = [asdict(executor.gpu.stats) for executor in registry.opened()]
    return {name: sum(counts[name] for counts in each) for name in asdict(Stats())}


def kernel(
    source: str,
    inputs: Sequence[str] = ("x",),
    *,
    backward: Callable[..., Any] | None = None,
    jvp: Callable[..., Any] | None = None,
    name: str = "kernel",
) -> Kernel:
    """Makes an operation of WGSL that defines `fn element(i: u32)`, the result's element `i`.

    A tensor input is a row-major array under its name, and a number is `params.NAME`. When the operation is
    called with `grid=`, the source defines its own `main`, and writes to `result`.

    `backward(grad, out, *inputs)` gives a gradient, or None, for each input. `jvp(tangents, out, *inputs)`
    gives the result's tangent.

        double = webgpu.kernel("fn element(i: u32) -> f32 { return 2.0 * x[i]; }")
    """
    return Kernel(source, inputs, backward, jvp, name)
