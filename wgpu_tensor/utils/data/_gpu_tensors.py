"""Carries tensors between a program and its worker processes, which must never call the GPU's driver.

A forked worker inherits GPU tensors that it cannot read, and any of them may be used by the dataset's code.
So all become "cpu" tensors there, and each storage's bytes are fetched from the parent on first use.
"""

from __future__ import annotations

import gc
import io
import weakref
from collections.abc import Callable, Iterator
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from ..._core import Storage, TensorState, is_tensor, read
from ..._executors import registry
from ..._executors.interface import Executor
from ..._graph.device import device
from ..._graph.host import Array
from ..._graph.node import Cell, Node
from ..._tensor.attributes import rebuild_tensor_v1
from ._reachable import reachable


class Lender:
    """In the parent: the GPU storages that exist at a fork, by the `id` of their cells, which a fork keeps.

    Those that `owner` holds keep the values that they have now. The rest, such as a model's weights, are
    held weakly and read as they are when asked for, since keeping old values would double their memory.
    """

    def __init__(self, owner: object) -> None:
        self.tensors = list(_on_gpu(_all_objects())) if registry.opened() else []
        self._lent = {id(each._cell): (weakref.ref(each._cell), each._executor) for each in self.tensors}
        self._pinned: dict[int, Cell] = {}
        for each in _on_gpu(reachable(owner)) if self.tensors else ():
            with each._executor.cell_lock:
                self._pinned[id(each._cell)] = each._cell.node.pinned()

    def read(self, key: int) -> Array | None:
        """A whole storage's bits, or None if the program has let go of it."""
        weak_cell, executor = self._lent[key]
        cell = self._pinned.get(key) or weak_cell()
        return None if cell is None else read(Storage(cell, cell.node.dtype, executor).flat())


def _all_objects() -> list[Any]:
    found = gc.get_objects()
    if any(each is registry.CPU for each in found):
        return found
    # The program has called `gc.freeze`, as some do before forking, and frozen objects are not listed.
    del found
    gc.collect()
    gc.unfreeze()
    found = gc.get_objects()
    gc.freeze()
    return found


def _on_gpu(objects: list[Any]) -> Iterator[Any]:
    kinds = {kind for kind in set(map(type, objects)) if issubclass(kind, TensorState)}
    for each in objects:
        executor: Executor | None = getattr(each, "_executor", None) if type(each) in kinds else None
        if executor is not None and executor.device._is_gpu:
            yield each


class _BorrowedNode(Node):
    """A node whose data is fetched when it is first read."""

    __slots__ = ("_fetch", "_key", "_original", "_stored")
    _stored: Array | None

    def __init__(self, cell: Cell, fetch: Callable[[int], Array | None]) -> None:
        super().__init__(None, (), None, cell.node.dtype, (cell.node.size,), cell.node.size)
        self._fetch, self._key = fetch, id(cell)
        self._original = cell.node  # releasing it could call the driver

    @property
    def data(self) -> Any:
        if self._stored is None:
            self._stored = self._fetch(self._key)
        if self._stored is None:
            raise RuntimeError(
                "A DataLoader's worker used a global GPU tensor that the program had replaced or deleted "
                "since the worker started. Make it an attribute of the dataset, or keep it on the CPU."
            )
        return self._stored

    @data.setter
    def data(self, stored: Any) -> None:
        self._stored = stored


def borrow(tensors: list[Any], fetch: Callable[[int], Array | None]) -> None:
    """In a forked worker whose GPUs are hidden: moves the inherited GPU tensors to the CPU, in place."""
    for each in tensors:
        each._executor = registry.executor_for(each._executor.device)
        cell = each._cell
        if type(cell.node) is _BorrowedNode:
            continue
        if not isinstance(cell.node.data, np.ndarray | Exception):
            cell.point_at(_BorrowedNode(cell, fetch))
        elif isinstance(cell.node.data, np.ndarray) and not cell.node.data.flags.writeable:
            cell.node.data = cell.node.data.copy()  # the CPU writes in place


class _BatchPickler(ForkingPickler):
    def reducer_override(self, obj: Any) -> Any:
        if not is_tensor(obj):
            return NotImplemented
        reduced: Any = obj.__reduce_ex__(5)
        if reduced[0] is not rebuild_tensor_v1:  # a subclass that has its own way
            return reduced
        return _rebuild_on, (registry.asked_for(obj._executor), *reduced[1]), *reduced[2:]


def pickled_for_parent(value: Any) -> bytes:
    """In a worker: a pickle whose tensors load on the devices that they would be on without workers."""
    file = io.BytesIO()
    _BatchPickler(file, 5).dump(value)
    return file.getvalue()


def _rebuild_on(
    where: device | None, cls: type[Any], stored: Array, dtype: str, _: str, requires_grad: bool
) -> Any:
    with where or registry.get_default_device() as entered:
        return rebuild_tensor_v1(cls, stored, dtype, entered.type, requires_grad)
