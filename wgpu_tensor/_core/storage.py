"""A tensor's whole storage, and reading from it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from .._executors.interface import Executor, Reading
from .._graph.dtypes import dtype
from .._graph.host import Array, strided
from .._graph.layout import Layout, contiguous
from .._graph.node import Cell
from .copies import copied
from .mode import MODE, changed_mode
from .state import alias, wrap
from .trace import run_eagerly

if TYPE_CHECKING:
    from .._tensor import Tensor


class Storage(NamedTuple):
    """The flat memory that a tensor and its views share."""

    cell: Cell
    dtype: dtype
    executor: Executor

    @classmethod
    def of(cls, tensor: Tensor) -> Storage:
        return cls(tensor._cell, tensor.dtype, tensor._executor)

    @property
    def size(self) -> int:
        return self.cell.node.size

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def view(self, layout: Layout, offset: int = 0) -> Tensor:
        """A tensor with no history."""
        return wrap(self.cell, layout, offset, self.dtype, self.executor)

    def flat(self, start: int = 0, count: int | None = None) -> Tensor:
        """A run of its elements, by default all."""
        return self.view(contiguous((self.size - start if count is None else count,)), start)

    @property
    def address(self) -> int:
        """In main memory. On a GPU it is made up, and far from that of any other storage."""
        if not self.size or self.executor.device.type == "meta":
            return 0
        return self.cell.node.host_data().ctypes.data if self.executor.is_host else id(self.cell) << 32

    def add_on_host(self, index: int, amount: float) -> float:
        """Changes one element of host memory with no op, and gives its new value."""
        stored = self.cell.node.data
        value = stored[index] = stored.item(index) + amount
        return value


def read(tensor: Tensor) -> Array:
    """A tensor's stored bits, in memory that the caller owns."""
    return start_read(tensor).wait()


async def read_async(tensor: Tensor) -> Array:
    return await start_read(tensor).wait_async()


def start_read(tensor: Tensor) -> Reading:
    """Of its present value. Work that is submitted later does not delay the result."""
    tensor = _readable(tensor)
    return tensor._executor.start_read(tensor._cell, tensor._layout, tensor._offset)


def _readable(tensor: Tensor) -> Tensor:
    while tensor._level is not None:
        tensor = tensor._level.readable(tensor)
    node, layout, trace = tensor._cell.node, tensor._layout, MODE.get().trace
    if trace is not None and node not in trace.constants:
        run_eagerly("reads a tensor back")
    is_sparse = layout.span > 2 * layout.numel + 4096
    if is_sparse and not isinstance(node.data, np.ndarray):
        with changed_mode(level=None):
            return copied(alias(tensor))
    return tensor


_SOURCES = WeakKeyDictionary[Cell, Cell]()  # of the copies that stand in for views


def in_place_of_view(copy: Tensor, source: Tensor) -> Tensor:
    """For a copy where PyTorch gives a view. It refuses writes, and a write to its source expires it."""
    origin = _SOURCES[copy._cell] = _SOURCES.get(source._cell, source._cell)
    if origin.copies is None:
        origin.copies = WeakSet()
    origin.copies.add(copy._cell)
    copy._cell.frozen = True
    return copy


def shared_array(tensor: Tensor) -> Array:
    """A tensor's stored bits: its own memory if that is the host's, and otherwise a read-only copy."""
    if not tensor._executor.is_host or tensor._level is not None:
        return read_only(read(tensor))
    array = strided(_readable(tensor)._cell.node.host_data(), tensor._layout, tensor._offset)
    return read_only(array) if tensor._cell.frozen else array


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
