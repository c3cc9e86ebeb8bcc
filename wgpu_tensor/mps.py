"""`cuda` under the name that scripts for Apple's GPUs use."""

from ._api.namespaces import publish
from .cuda import device_count, empty_cache, is_available, manual_seed, synchronize
from .cuda import memory_allocated as current_allocated_memory
from .cuda import memory_reserved as driver_allocated_memory

__all__ = [
    "current_allocated_memory",
    "device_count",
    "driver_allocated_memory",
    "empty_cache",
    "is_available",
    "manual_seed",
    "synchronize",
]

publish(globals())
