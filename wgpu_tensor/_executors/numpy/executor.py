"""Computes each node with NumPy as soon as it is recorded."""

from __future__ import annotations

import sys

import numpy as np

from ..._graph import host
from ..._graph.device import device
from ..._graph.dtypes import BY_NAME, dtype
from ..._graph.host import Array
from ..._graph.layout import Layout
from ..._graph.node import Cell, Node, Scalar, Source, Supplied
from ..._graph.primitives import EMPTY, UPDATES
from ..._runtime.sources import ByteSource
from ..interface import Executor, FinishedReading, Reading
from . import functions


class CpuExecutor(Executor):
    device = device("cpu")
    is_host = True
    is_lazy = False
    scatters_in_order = True
    dtypes = frozenset(BY_NAME.values())
    binding_bytes = buffer_bytes = most_elements = sys.maxsize

    def __init__(self, instead_of: Executor | None = None) -> None:
        super().__init__()
        self.instead_of = instead_of

    def has_kernel(self, name: str, of: dtype) -> bool:
        return name in functions.FUNCTIONS

    def tallest_panel(self, width: int) -> int:
        return 1 << 24  # a panel returns its pivots as floats

    def load(self, source: ByteSource, offset: int, length: int, of: dtype) -> Array:
        return np.frombuffer(source.read(offset, length), of._storage).copy()

    def record(self, node: Node, cell: Cell) -> None:
        replaced = getattr(cell, "node", None)
        with np.errstate(all="ignore"):
            if node.primitive is EMPTY:
                node.data = np.zeros(node.size, node.dtype._storage)
            elif node.op in UPDATES:
                node.data = _updated(node)
            else:
                values = functions.compute(node, [_operand(source) for source in node.sources])
                stored = np.broadcast_to(host.encode(values, node.dtype), node.shape)
                if replaced is None:
                    node.data = stored.flatten()
                else:
                    node.data = _taken_over(replaced)
                    node.data.reshape(node.shape)[...] = stored
        node.sources = ()
        cell.point_at(node)

    def flush(self) -> None:
        pass

    def start_read(self, cell: Cell, layout: Layout, offset: int) -> Reading:
        return FinishedReading(host.strided(cell.node.host_data(), layout, offset).copy(order="K"))


def _operand(source: Source | Scalar) -> Array | Scalar:
    if isinstance(source, tuple):
        node, layout, offset = source
        return host.decode(host.strided(node.host_data(), layout, offset), node.dtype)
    return source.value if isinstance(source, Supplied) else source


def _taken_over(replaced: Node) -> Array:
    """A write stays in its memory, which arrays may share. A tape that needs the old values gets a copy."""
    memory = replaced.host_data()
    if replaced.pin() is not None:
        replaced.data = memory.copy()
    return memory


def _updated(node: Node) -> Array:
    target, *others = node.sources
    assert isinstance(target, tuple)
    base, layout, offset = target
    operands = [_operand(source) for source in others]
    storage = _taken_over(base)
    region = host.strided(storage, layout, offset)
    if node.op == "write":
        region[...] = host.encode(operands[0], node.dtype)
    else:
        index, values = np.asarray(operands[0]), host.encode(operands[1], node.dtype)
        functions.scatter(region, index, values, node.attrs.dim, node.attrs.add)
    return storage
