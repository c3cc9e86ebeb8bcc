"""Reports on memory, for scripts that log it.

WebGPU does not tell a GPU's total or free memory, and our pool keeps few of the counters of CUDA's
allocator. A figure that is not known is NaN, with a warning: it prints, and cannot pass for a measurement.
"""

from __future__ import annotations

import re
from typing import Any

from .._executors.registry import DeviceLike
from ..webgpu import (
    _unknown,
    empty_cache,
    get_device_properties,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    reset_peak_memory_stats,
)

__all__ = [
    "empty_cache",
    "max_memory_allocated",
    "max_memory_cached",
    "max_memory_reserved",
    "mem_get_info",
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
]

_CUDA_COUNTER = r"num_\w+|max_split_size|[\w.]+\.(current|peak|allocated|freed)"


class _Statistics(dict[str, float]):
    def __missing__(self, key: str) -> float:
        if not isinstance(key, str) or not re.fullmatch(_CUDA_COUNTER, key):
            raise KeyError(key)
        return _unknown(f"The memory statistic {key!r} is not kept")

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def mem_get_info(device: DeviceLike = None) -> tuple[float, float]:
    """(NaN, NaN) for the free and total bytes, with a warning: WebGPU tells neither."""
    get_device_properties(device)  # raises unless there is such a GPU
    unknown = _unknown("WebGPU does not tell a GPU's free or total memory")
    return unknown, unknown


def memory_stats(device: DeviceLike = None) -> dict[str, float]:
    """The counters that we keep, under PyTorch's keys. Indexing with another of its keys gives NaN."""
    allocated, peak = memory_allocated(device), max_memory_allocated(device)
    return _Statistics(
        {
            # With one queue, no freed buffer waits on another stream, so active and allocated are the same.
            "active_bytes.all.current": allocated,
            "active_bytes.all.peak": peak,
            "allocated_bytes.all.current": allocated,
            "allocated_bytes.all.peak": peak,
            "reserved_bytes.all.current": memory_reserved(device),
            "reserved_bytes.all.peak": max_memory_reserved(device),
        }
    )


def memory_stats_as_nested_dict(device: DeviceLike = None) -> dict[str, Any]:
    """`memory_stats`, with a level for each part of a key."""
    nested: dict[str, Any] = {}
    for key, value in memory_stats(device).items():
        counter, pool, moment = key.split(".")
        nested.setdefault(counter, {}).setdefault(pool, {})[moment] = value
    return nested


def memory_summary(device: DeviceLike = None, abbreviated: bool = False) -> str:
    """A table of `memory_stats`, to print. It is short with or without `abbreviated`."""
    rows = [f"{key:<28}{size / 2**20:>14,.2f} MiB" for key, size in memory_stats(device).items()]
    return "\n".join(["GPU memory of this process", *rows, "WebGPU does not tell the free or total memory."])


def reset_accumulated_memory_stats(device: DeviceLike = None) -> None:
    """Has nothing to reset: `memory_stats` holds no running totals."""


# Their older names.
memory_cached = memory_reserved
max_memory_cached = max_memory_reserved
reset_max_memory_allocated = reset_max_memory_cached = reset_peak_memory_stats
