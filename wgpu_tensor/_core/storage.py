"""A tensor's whole storage, and reading from it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._executors.interface import Executor
from .._graph.dtypes import dtype
from .._graph.host import Array
from .._graph.layout import Layout, contiguous
from .._graph.node import Cell, Node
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

    def add_on_host(self, index: int, amount: float) -> float:
        """Changes one element of host memory with no op, and gives its new value."""
        stored = self.cell.node.data.copy()
        value = stored[index] = stored.item(index) + amount
        self.cell.point_at(Node.holding(stored, self.dtype, stored.size))
        return value


def read(tensor: Tensor) -> Array:
    """A tensor's stored bits, in memory that the caller owns."""
    tensor = _readable(tensor)
    return tensor._executor.read(tensor._cell, tensor._layout, tensor._offset)


async def read_async(tensor: Tensor) -> Array:
    tensor = _readable(tensor)
    return await tensor._executor.read_async(tensor._cell, tensor._layout, tensor._offset)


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
