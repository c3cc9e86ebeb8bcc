"""`cuda` under the names that PyTorch has for a GPU of any make."""

from __future__ import annotations

from ._api.namespaces import publish
from ._graph.device import device as _Device
from .cuda import current_device as current_device_index
from .cuda import (
    device_count,
    empty_cache,
    is_available,
    max_memory_allocated,
    memory_allocated,
    memory_reserved,
    reset_peak_memory_stats,
    synchronize,
)
from .cuda import set_device as set_device_index

__all__ = [
    "current_accelerator",
    "current_device_index",
    "device_count",
    "empty_cache",
    "is_available",
    "max_memory_allocated",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "set_device_index",
    "synchronize",
]


def current_accelerator(check_available: bool = False) -> _Device | None:
    """`device("webgpu")`, or None where there is no adapter."""
    return _Device("webgpu") if is_available() else None


publish(globals())
