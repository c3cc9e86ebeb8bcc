"""`webgpu` under the name that PyTorch scripts use, so that `"cuda" if cuda.is_available()` picks the GPU."""

from __future__ import annotations

from collections.abc import Iterable

from .._executors.registry import DeviceLike
from .._ops.random.generator import default_generator as _generator
from .._tensor import Tensor
from ..webgpu import (
    OutOfMemoryError,
    current_device,
    device_count,
    empty_cache,
    get_device_name,
    get_device_properties,
    is_available,
    max_memory_allocated,
    memory_allocated,
    memory_reserved,
    reset_peak_memory_stats,
    synchronize,
)
from . import amp, memory
from ._current import device, set_device
from ._events import Event
from .memory import (
    max_memory_cached,
    max_memory_reserved,
    mem_get_info,
    memory_cached,
    memory_stats,
    memory_stats_as_nested_dict,
    memory_summary,
    reset_accumulated_memory_stats,
    reset_max_memory_allocated,
    reset_max_memory_cached,
)

__all__ = [
    "Event",
    "OutOfMemoryError",
    "amp",
    "current_device",
    "device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_cached",
    "max_memory_reserved",
    "mem_get_info",
    "memory",
    "memory_allocated",
    "memory_cached",
    "memory_reserved",
    "memory_stats",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_max_memory_cached",
    "reset_peak_memory_stats",
    "set_device",
    "set_rng_state",
    "set_rng_state_all",
    "synchronize",
]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """True: bfloat16 works on every adapter, with its arithmetic in float32."""
    return True


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    """(0, 0), so that a script which tests for a generation of NVIDIA's GPUs takes its plain path."""
    get_device_properties(device)  # raises unless there is such a GPU
    return 0, 0


def manual_seed(seed: int) -> None:
    """Seeds the one stream that all devices share."""
    _generator.manual_seed(seed)


manual_seed_all = manual_seed
initial_seed = _generator.initial_seed


def get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    """The state of the one random stream that all devices share."""
    return _generator.get_state()


def set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    """Puts the shared random stream back to a state from `get_rng_state`."""
    _generator.set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """`get_rng_state` once for each GPU. The states are equal."""
    return [get_rng_state() for _ in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """`set_rng_state` with each state in turn, so the last one holds."""
    for state in new_states:
        set_rng_state(state)
