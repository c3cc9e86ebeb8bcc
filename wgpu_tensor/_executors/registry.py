"""Maps a user's name for a device to its executor, opening each adapter on first use."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from typing import TypeAlias

from .._graph.device import ENTERED, device
from .._graph.dtypes import dtype
from .._runtime import adapters
from .._runtime.backend import Adapter, UnusableAdapterError
from .._runtime.call_sites import callers_depth
from .._runtime.gpu import Gpu
from .interface import Executor
from .meta import MetaExecutor
from .numpy.executor import CpuExecutor
from .webgpu.executor import GpuExecutor
from .webgpu.vetting import SelfTest, vet

DeviceLike: TypeAlias = device | str | int | None

CPU = CpuExecutor()
META = MetaExecutor()
_WITHOUT_ADAPTER: dict[str, Executor] = {"cpu": CPU, "meta": META}
_opened: dict[int, GpuExecutor] = {}
_being_tested: dict[int, GpuExecutor] = {}  # seen only by the thread that holds `_opening`
_opening = threading.RLock()
_stand_ins: dict[Executor, CpuExecutor] = {}
_has_warned_of_stand_in = False
_default: Executor | None = None
_is_default_set = False  # by the program, as opposed to chosen here
_current: int | None = None  # the GPU that "webgpu" with no index means, if not the best one
self_test: SelfTest | None = None

WORKER_PROCESS_NAME = "DataLoaderWorker"
# Only in such a process: the NumPy executor that serves for each GPU, and under None, for the default device.
_substitutes: dict[device | None, Executor] = {}
_inherited: list[GpuExecutor] = []  # kept, because releasing them would call the driver


def executor_for(where: DeviceLike) -> Executor:
    if where is None:
        entered = ENTERED.get()
        return executor_for(entered[-1]) if entered else _default or _choose_default()
    named = where if isinstance(where, device) else device(where)
    if _substitutes and named._is_gpu:
        return _substitutes.get(named) or _substitutes.setdefault(named, _new_substitute())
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
    if _substitutes:
        raise RuntimeError("A DataLoader's worker cannot use the GPU. Do this in the training loop instead.")
    if index is None:
        index = _working_index() if _current is None else _current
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
        return _opened.get(index) or _being_tested.get(index) or _open(found[index], index)


def _open(adapter: Adapter, index: int) -> GpuExecutor:
    executor = _being_tested[index] = GpuExecutor(Gpu(adapter), index)
    try:
        if self_test is not None:
            vet(executor, self_test)
    finally:
        del _being_tested[index]
    return _opened.setdefault(index, executor)


def _working_index() -> int | None:
    """That of the best adapter that opens and passes the self-test. One warning names those that do not."""
    if (index := adapters.chosen_index()) is None or index in _opened:
        return index
    failures = []
    while index is not None:
        try:
            gpu_executor(index)
            break
        except UnusableAdapterError as error:
            if not adapters.pass_over(index):
                raise
            failures.append(str(error))
            index = adapters.chosen_index()
    if failures:
        instead = "NumPy on the CPU" if index is None else adapters.all_adapters()[index]
        warnings.warn(
            f"{' '.join(failures)} New tensors use {instead}.", RuntimeWarning, stacklevel=callers_depth()
        )
    return index


def _choose_default() -> Executor:
    global _default
    with _opening:
        if _default is None:
            index = _working_index()
            _default = CPU if index is None else gpu_executor(index)
            if not adapters.cpu_requested() and not adapters.all_adapters():
                message = (
                    f"No WebGPU adapter was found, so tensors use NumPy on the CPU. {adapters.DRIVER_ADVICE}"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        return _default


def set_default_device(device: DeviceLike) -> None:
    """Sets where new tensors go. None goes back to the best adapter."""
    global _current, _default, _is_default_set
    _default = _substitutes.get(None) if device is None else executor_for(device)
    _is_default_set = device is not None
    if _default not in (CPU, META):
        _current = None if _default is None else _default.device.index


def set_current_gpu(index: int | None) -> None:
    """Sets which GPU "webgpu" means. New tensors go there too, unless they go to the CPU."""
    global _current, _default
    if _substitutes:
        return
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


def hide_gpus() -> None:
    """Makes this process, a DataLoader's worker, use the CPU wherever a GPU is asked for."""
    global _default
    _substitutes.setdefault(None, CPU if adapters.cpu_requested() else _new_substitute())
    if _default not in (CPU, META):
        _default = _substitutes[None]
    os.environ["WGPU_TENSOR_DEVICE"] = "cpu"
    _inherited.extend(_opened.values())
    _opened.clear()
    for gpu, stand_in in _stand_ins.items():
        stand_in.instead_of = executor_for(gpu.device)


def _new_substitute() -> Executor:
    substitute = CpuExecutor()
    substitute.instead_of = substitute  # so that, as with a GPU, moving to it copies, and doubles may narrow
    return substitute


def asked_for(executor: Executor) -> device | None:
    """In a worker, the device that an executor's tensors were meant for. None is the parent's default."""
    meant = executor.instead_of or executor
    return next((named for named, each in _substitutes.items() if each is meant), meant.device)


# A spawned worker imports the user's script before it runs any code of ours, so only its name can tell.
_process = sys.modules.get("multiprocessing.process")
if _process is not None and _process.current_process().name.startswith(WORKER_PROCESS_NAME):
    hide_gpus()
