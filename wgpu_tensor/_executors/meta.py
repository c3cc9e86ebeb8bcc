"""The executor of the "meta" device, whose tensors have shapes and dtypes but no values."""

from __future__ import annotations

import sys

from .._graph.device import device
from .._graph.dtypes import BY_NAME, dtype
from .._graph.layout import Layout
from .._graph.node import Cell, Node
from .._runtime.sources import ByteSource
from .interface import Executor, Reading


class MetaExecutor(Executor):
    device = device("meta")
    is_host = False
    is_lazy = True  # so that ops read nothing that they can do without
    scatters_in_order = True
    dtypes = frozenset(BY_NAME.values())
    binding_bytes = buffer_bytes = most_elements = sys.maxsize

    def has_kernel(self, name: str, of: dtype) -> bool:
        return True

    def tallest_panel(self, width: int) -> int:
        return sys.maxsize

    def load(self, source: ByteSource, offset: int, length: int, of: dtype) -> None:
        return None

    def record(self, node: Node, cell: Cell) -> None:
        node.sources, node.write = (), None
        cell.point_at(node)

    def flush(self) -> None:
        pass

    def start_read(self, cell: Cell, layout: Layout, offset: int) -> Reading:
        raise NotImplementedError(
            "Cannot copy out of a meta tensor: it has no values. To give a module some, use "
            "to_empty(device=...) or load_state_dict(..., assign=True)."
        )
