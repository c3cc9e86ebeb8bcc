"""Maps a user's name for a device to its executor, opening each adapter on first use."""

from __future__ import annotations

import threading
import warnings
from typing import TypeAlias

from .._graph.device import ENTERED, device
from .._runtime import adapters
from .._runtime.gpu import Gpu
from .interface import Executor
from .numpy.executor import CpuExecutor
from .webgpu.executor import GpuExecutor

DeviceLike: TypeAlias = device | str | int | None

CPU = CpuExecutor()
_opened: dict[int, GpuExecutor] = {}
_opening = threading.RLock()
_default: Executor | None = None
_current: int | None = None  # the GPU that "webgpu" with no index means, if not the best one


def executor_for(where: DeviceLike) -> Executor:
    if where is None:
        entered = ENTERED.get()
        return executor_for(entered[-1]) if entered else _default or _choose_default()
    named = where if isinstance(where, device) else device(where)
    return CPU if named.type == "cpu" else gpu_executor(named.index)


def gpu_executor(index: int | None = None) -> GpuExecutor:
    if index is None:
        index = adapters.chosen_index() if _current is None else _current
    if index in _opened:
        return _opened[index]
    found = adapters.usable_adapters()
    if index is None or not found:
        reason = (
            "WGPU_TENSOR_DEVICE=cpu hides them all." if adapters.cpu_requested() else adapters.DRIVER_ADVICE
        )
        raise RuntimeError(f"No WebGPU adapter is available. {reason}")
    if index >= len(found):
        listing = "; ".join(f"webgpu:{number} is {adapter}" for number, adapter in enumerate(found))
        raise RuntimeError(f"There is no device webgpu:{index}: {listing}.")
    with _opening:
        if index not in _opened:
            _opened[index] = GpuExecutor(Gpu(found[index]), index)
    return _opened[index]


def _choose_default() -> Executor:
    global _default
    index = adapters.chosen_index()
    with _opening:
        if _default is None:
            _default = CPU if index is None else gpu_executor(index)
            if index is None and not adapters.cpu_requested():
                message = (
                    f"No WebGPU adapter was found, so tensors use NumPy on the CPU. {adapters.DRIVER_ADVICE}"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        return _default


def set_default_device(device: DeviceLike) -> None:
    """Sets where new tensors go. None goes back to the best adapter."""
    global _current, _default
    _default = None if device is None else executor_for(device)
    if _default is not CPU:
        _current = None if _default is None else _default.device.index


def set_current_gpu(index: int | None) -> None:
    """Sets which GPU "webgpu" means. New tensors go there too, unless they go to the CPU."""
    global _current, _default
    executor = gpu_executor(index)
    _current = executor.device.index
    if _default is not CPU:
        _default = executor


def get_default_device() -> device:
    """Where new tensors go."""
    return executor_for(None).device


def opened() -> list[GpuExecutor]:
    return list(_opened.values())


def flush_all() -> None:
    """Starts the pending work of every GPU. One that is out of use says so when its results are read."""
    for executor in opened():
        try:
            executor.gpu.backend.check()
        except (RuntimeError, TimeoutError):
            continue
        executor.flush()
