"""What a device does for the layers above it."""

from __future__ import annotations

from abc import ABC, abstractmethod

from .device import device
from .host import Array
from .layout import Layout
from .node import Cell, Node


class Executor(ABC):
    device: device
    is_gpu: bool
    # A kernel can reach this many bytes of one tensor, and a tensor can hold that many.
    window_bytes: int
    storage_bytes: int

    @abstractmethod
    def record(self, node: Node, cell: Cell) -> None:
        """Computes `node`, now or later, and points `cell` at it."""

    @abstractmethod
    def flush(self) -> None:
        """Starts all pending work."""

    @abstractmethod
    def read(self, node: Node, layout: Layout, offset: int) -> Array:
        """The stored bits of a view of `node`, in memory that the caller owns."""

    async def read_async(self, node: Node, layout: Layout, offset: int) -> Array:
        return self.read(node, layout, offset)
