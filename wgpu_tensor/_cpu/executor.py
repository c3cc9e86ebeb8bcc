"""Computes each node with NumPy as soon as it is recorded."""

from __future__ import annotations

import sys

import numpy as np

from .._graph import host
from .._graph.device import device
from .._graph.executor import Executor
from .._graph.host import Array
from .._graph.layout import Layout
from .._graph.node import Cell, Node, Scalar, Source, Supplied
from .._graph.primitives import EMPTY, SCATTER, WRITE
from . import functions


class CpuExecutor(Executor):
    device = device("cpu")
    is_gpu = False
    window_bytes = storage_bytes = sys.maxsize

    def record(self, node: Node, cell: Cell) -> None:
        with np.errstate(all="ignore"):
            if node.primitive is EMPTY:
                node.data = np.zeros(node.size, node.dtype._storage)
            elif node.primitive is WRITE or node.primitive is SCATTER:
                node.data = _updated(node)
            else:
                values = functions.compute(node, [_operand(source) for source in node.sources])
                stored = np.broadcast_to(host.encode(values, node.dtype), node.shape)
                node.data = stored.flatten()
        node.sources = ()
        cell.point_at(node)

    def flush(self) -> None:
        pass

    def read(self, cell: Cell, layout: Layout, offset: int) -> Array:
        return host.strided(cell.node.data, layout, offset).copy(order="K")


def _operand(source: Source | Scalar) -> Array | Scalar:
    if isinstance(source, tuple):
        node, layout, offset = source
        return host.decode(host.strided(node.data, layout, offset), node.dtype)
    return source.value if isinstance(source, Supplied) else source


def _updated(node: Node) -> Array:
    target, *others = node.sources
    assert isinstance(target, tuple)
    base, layout, offset = target
    operands = [_operand(source) for source in others]
    # The cell being written is about to let go of `base`, so only the tape can still need it.
    storage = base.data if base.pin() is None else base.data.copy()
    region = host.strided(storage, layout, offset)
    if node.primitive is WRITE:
        region[...] = host.encode(operands[0], node.dtype)
    else:
        dim, add, _, _ = node.attrs
        functions.scatter(region, np.asarray(operands[0]), host.encode(operands[1], node.dtype), dim, add)
    return storage
