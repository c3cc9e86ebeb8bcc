"""Maps a user's name for a device to its executor, opening each adapter on first use."""

from __future__ import annotations

import threading
import warnings
from typing import TypeAlias

from .._graph.device import ENTERED, device
from .._graph.dtypes import dtype
from .._runtime import adapters
from .._runtime.call_sites import callers_depth
from .._runtime.gpu import Gpu
from .interface import Executor
from .meta import MetaExecutor
from .numpy.executor import CpuExecutor
from .webgpu.executor import GpuExecutor

DeviceLike: TypeAlias = device | str | int | None

CPU = CpuExecutor()
META = MetaExecutor()
_WITHOUT_ADAPTER: dict[str, Executor] = {"cpu": CPU, "meta": META}
_opened: dict[int, GpuExecutor] = {}
_opening = threading.RLock()
_stand_ins: dict[Executor, CpuExecutor] = {}
_has_warned_of_stand_in = False
_default: Executor | None = None
_is_default_set = False  # by the program, as opposed to chosen here
_current: int | None = None  # the GPU that "webgpu" with no index means, if not the best one


def executor_for(where: DeviceLike) -> Executor:
    if where is None:
        entered = ENTERED.get()
        return executor_for(entered[-1]) if entered else _default or _choose_default()
    named = where if isinstance(where, device) else device(where)
    return gpu_executor(named.index) if named._is_gpu else _WITHOUT_ADAPTER[named.type]


def able_to_hold(of: dtype, wanted: Executor, warn: bool) -> Executor:
    """`wanted`, or for a dtype that it lacks, a NumPy executor that remembers it."""
    global _has_warned_of_stand_in
    if of in wanted.dtypes:
        return wanted
    if warn and not _has_warned_of_stand_in:
        _has_warned_of_stand_in = True
        message = (
            f"WebGPU has no {of}, so such tensors, and work that mixes with them, are on the CPU. "
            "To compute on the GPU, convert them first, as with .float()."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=callers_depth())
    return _stand_ins.get(wanted) or _stand_ins.setdefault(wanted, CpuExecutor(instead_of=wanted))


def is_default_set() -> bool:
    """Whether the program has said where new tensors go."""
    return _is_default_set or bool(ENTERED.get())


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
    global _current, _default, _is_default_set
    _default = None if device is None else executor_for(device)
    _is_default_set = device is not None
    if _default not in (CPU, META):
        _current = None if _default is None else _default.device.index


def set_current_gpu(index: int | None) -> None:
    """Sets which GPU "webgpu" means. New tensors go there too, unless they go to the CPU."""
    global _current, _default
    executor = gpu_executor(index)
    _current = executor.device.index
    if _default not in (CPU, META):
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
