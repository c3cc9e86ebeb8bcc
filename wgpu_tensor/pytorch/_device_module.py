"""`torch.webgpu`: what `torch.cuda` is to CUDA."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeAlias

import torch

from .. import webgpu as _ours
from .._executors import registry as _registry
from .._runtime import adapters as _adapters
from .._runtime.backend import OutOfMemoryError  # noqa: F401
from ..cuda import memory as _memory
from . import _device_arguments, _devices, _on_host

_Device: TypeAlias = torch.device | str | int | None

_initialized = True  # or activation checkpointing would not save our random state


def is_available() -> bool:
    """Whether there is an adapter, be it a software driver."""
    return _adapters.cpu_requested() or _adapters.has_usable_adapter()


def device_count() -> int:
    """The number of adapters. One GPU counts once for each backend that drives it."""
    return _devices.count()


def is_initialized() -> bool:
    return bool(_devices.DEVICES)


def init() -> None:
    """Opens the current device now, rather than at its first use."""
    _executor(None)


def _executor(device: _Device) -> Any:
    return _devices.executor_of(torch.device(_devices.NAME, _devices.index_of(device)))


def get_device_properties(device: _Device = None) -> _ours.DeviceProperties:
    executor = _executor(device)
    if executor.is_host:
        return _ours.DeviceProperties("NumPy", "", "", "NumPy", "software", frozenset(), 1 << 62, 1 << 62)
    return _ours.get_device_properties(executor.device)


def get_device_name(device: _Device = None) -> str:
    return get_device_properties(device).name


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """True: bfloat16 works on every adapter, with its arithmetic in float32."""
    return True


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def set_strict(enabled: bool) -> None:
    """Makes an op that has no kernel raise NotImplementedError, rather than run on the CPU."""
    _on_host.is_strict = enabled


def _is_in_bad_fork() -> bool:
    """PyTorch asks before it seeds, which needs no driver here."""
    return False


# The current device


def current_device() -> int:
    return _devices.current.index


def set_device(device: _Device) -> None:
    """Sets which device "webgpu" means in this thread. A negative index changes nothing."""
    index = _devices.index_of(device)
    if index > 0:
        _executor(index)  # raises unless there is such a device
        _device_arguments.OTHERS.apply()
    if index >= 0:
        _devices.current.index = index


class device:
    """`set_device` for the length of a `with` block."""

    def __init__(self, device: _Device) -> None:
        self._device = device
        self._outer: list[int] = []

    def __enter__(self) -> None:
        outer = current_device()
        set_device(self._device)
        self._outer.append(outer)

    def __exit__(self, *exception: object) -> None:
        set_device(self._outer.pop())


def device_of(tensor: torch.Tensor) -> device:
    return device(tensor.device if tensor.device.type == _devices.NAME else None)


# Random numbers. One stream serves all the devices.


def manual_seed(seed: int) -> None:
    """Restarts the devices' random numbers. `torch.manual_seed` calls this."""
    _devices.default_generator().manual_seed(seed)


def seed() -> None:
    _devices.default_generator().seed()


manual_seed_all, seed_all = manual_seed, seed


def initial_seed() -> int:
    return _devices.default_generator().initial_seed()


def get_rng_state(device: _Device = None) -> torch.Tensor:
    return torch.from_numpy(_devices.default_generator().get_state().numpy().copy())


def set_rng_state(new_state: torch.Tensor, device: _Device = None) -> None:
    _devices.default_generator().set_state(new_state.cpu())


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state() for _ in range(device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for state in new_states:
        set_rng_state(state)


# Memory


def _of_gpu(function: Callable[[Any], Any], unused: Callable[[], Any]) -> Callable[..., Any]:
    """Asking opens no adapter: a device that holds nothing gives `unused()`."""

    def ask(device: _Device = None) -> Any:
        executor = _executor(device) if _devices.DEVICES else _registry.CPU
        return unused() if executor.is_host else function(executor.device)

    ask.__name__, ask.__doc__ = function.__name__, function.__doc__
    return ask


memory_allocated = _of_gpu(_ours.memory_allocated, int)
max_memory_allocated = _of_gpu(_ours.max_memory_allocated, int)
memory_reserved = _of_gpu(_ours.memory_reserved, int)
max_memory_reserved = _of_gpu(_ours.max_memory_reserved, int)
reset_peak_memory_stats = _of_gpu(_ours.reset_peak_memory_stats, lambda: None)
memory_stats = _of_gpu(_memory.memory_stats, dict)
memory_stats_as_nested_dict = _of_gpu(_memory.memory_stats_as_nested_dict, dict)
reset_accumulated_memory_stats = _memory.reset_accumulated_memory_stats
empty_cache = _ours.empty_cache
stats = _ours.stats


def memory_summary(device: _Device = None, abbreviated: bool = False) -> str:
    return _of_gpu(_memory.memory_summary, str)(device)


def mem_get_info(device: _Device = None) -> tuple[float, float]:
    """(NaN, NaN) for the free and total bytes, with a warning: WebGPU tells neither."""
    total = get_device_properties(device).total_memory
    return total, total


# Waiting. A device has one queue, so all its streams are the same one.


def synchronize(device: _Device = None) -> None:
    """Runs all pending work, and waits for it."""
    for executor in _registry.opened() if device is None or not _devices.DEVICES else [_executor(device)]:
        if not executor.is_host:
            executor.synchronize()


class Event:
    """A moment by which all earlier work has finished. Unlike CUDA's, `record` waits for it."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False):
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        synchronize()
        self._seconds = time.perf_counter()

    def query(self) -> bool:
        return True

    def wait(self, stream: Stream | None = None) -> None:
        """Has nothing left to wait for."""

    def synchronize(self) -> None:
        """Has nothing left to wait for."""

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to a later one."""
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("Both events must be recorded before the time between them is known.")
        return 1000 * (end_event._seconds - self._seconds)


class Stream(torch.Stream):  # type: ignore[misc]
    def __new__(cls, device: _Device = None, priority: int = 0) -> Self:
        kind = int(torch.autograd.DeviceType.PrivateUse1)
        return super().__new__(cls, stream_id=0, device_index=_devices.index_of(device), device_type=kind)

    def synchronize(self) -> None:
        synchronize(self.device_index)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def wait_event(self, event: Event) -> None:
        """Work runs in the order in which it was asked for."""


def current_stream(device: _Device = None) -> Stream:
    return Stream(device)


default_stream = current_stream


def set_stream(stream: Stream) -> None:
    set_device(stream.device_index)


def stream(stream: Stream | None) -> contextlib.AbstractContextManager[None]:
    return device(None if stream is None else stream.device_index)


def is_current_stream_capturing() -> bool:
    return False
