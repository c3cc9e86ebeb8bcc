"""Turns the bytes of a checkpoint's storages into tensors, on the devices that `map_location` asks for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .. import _core
from .._core.mode import MODE
from .._executors.interface import Executor
from .._executors.registry import CPU, META, able_to_hold, executor_for
from .._executors.webgpu.executor import GpuExecutor
from .._graph import dtypes
from .._graph.device import device
from .._graph.host import Array
from .._graph.layout import contiguous
from .._ops.base.creation import empty
from .._runtime.sources import wait_for_writes
from .._tensor import Tensor
from ._containers import Container
from ._format import NotTheFile

MapLocation: TypeAlias = Callable[[Tensor, str], Tensor | None] | device | str | dict[str, str] | None

# Smaller storages wait on the host, where counters are free to read. Larger ones would add up to a second
# copy of the model.
_UPLOAD_FROM_BYTES = 1 << 20


class Placement:
    def __init__(self, map_location: MapLocation) -> None:
        self._place = _placing_function(map_location)
        self._is_meta = isinstance(map_location, str | device) and executor_for(map_location) is META

    def storage(self, read: Callable[[], Array], of: dtypes.dtype, count: int, location: str) -> Tensor:
        """A flat tensor of the bytes that `read` gives, which were saved from `location`."""
        if self._is_meta:
            return empty(count, dtype=of, device="meta")
        data = read()
        stored = data != 0 if of is dtypes.bool_ else np.require(data.view(of._storage), requirements="A")
        try:
            return self._place(_core.holding(stored, contiguous((count,)), of, CPU), location)
        except Exception as error:
            raise NotTheFile(error) from None


class Storages:
    """Reads each storage once, so that the tensors over it share it again."""

    def __init__(self, container: Container, placement: Placement) -> None:
        self._container = container
        self._placement = placement
        self._flat: dict[str, Tensor] = {}
        self._first_types: dict[str, dtypes.dtype] = {}

    def get(self, key: str, of: dtypes.dtype, size_bytes: int, location: str) -> Tensor:
        if key not in self._flat:
            count, stored_bytes = size_bytes // of.itemsize, self._container.storage_bytes(key)
            if stored_bytes != count * of.itemsize:
                raise ValueError(f"storage {key} has {stored_bytes:,} bytes for {count:,} elements of {of}")
            location = str(self._container.devices.get(key, location))
            flat = self._placement.storage(lambda: self._container.read_storage(key), of, count, location)
            self._flat[key] = flat
            self._first_types[key] = of
        if self._first_types[key] is not of:
            raise ValueError(f"storage {key} is read both as {self._first_types[key]} and as {of}")
        return self._flat[key]


def _placing_function(map_location: MapLocation) -> Callable[[Tensor, str], Tensor]:
    """The function that takes a storage on the CPU, and the device it was saved from, to its new device."""
    if map_location is None:
        return _to_saved_device
    if isinstance(map_location, str | device | int):
        executor = executor_for(map_location)
        return lambda storage, location: _moved(storage, executor)
    if isinstance(map_location, dict):
        mapped = {_spelling(saved): new for saved, new in map_location.items()}
        return lambda storage, location: _to_saved_device(
            storage, str(mapped.get(_spelling(location), location))
        )
    if not callable(map_location):
        raise TypeError(
            f"map_location must be a device, a dict or a function, not {type(map_location).__name__}"
        )

    def ask(storage: Tensor, location: str) -> Tensor:
        placed = map_location(storage, location)
        return _to_saved_device(storage, location) if placed is None else placed

    return ask


def _spelling(location: object) -> str:
    return str(location).replace("cuda", "webgpu").replace("mps", "webgpu").removesuffix(":0")


def _to_saved_device(storage: Tensor, location: str) -> Tensor:
    try:
        executor = executor_for(location)
    except RuntimeError as error:
        raise RuntimeError(f"A tensor cannot be loaded to {location}. {error} Pass map_location.") from None
    return _moved(storage, executor)


def _moved(storage: Tensor, executor: Executor) -> Tensor:
    if executor is CPU or executor is META:
        return storage.to(executor.device)
    executor = able_to_hold(storage.dtype, executor, warn=True)
    stored = storage._cell.node.data
    moved = _core.holding(stored, storage._layout, storage.dtype, executor)
    if isinstance(executor, GpuExecutor) and stored.nbytes >= _UPLOAD_FROM_BYTES and MODE.get().trace is None:
        with executor.gpu.lock:
            executor.buffer_of(moved._cell.node)
        wait_for_writes(executor.gpu)
    return moved
