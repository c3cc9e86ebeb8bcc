"""What a device does for the layers above it."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any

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
    plans_for_hardware = False  # where traffic to memory costs more than the arithmetic that avoids it
    lock: AbstractContextManager[Any]  # makes several operations one, as other threads see them
    # Held from looking up a cell's node until what is made of it is recorded, so that no other thread's
    # write comes between. A device that computes at once, and writes in place, needs none.
    cell_lock: AbstractContextManager[Any] = nullcontext()

    def __init__(self) -> None:
        self._renew_lock()
        if hasattr(os, "register_at_fork"):  # the thread that holds it may not exist in a child
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self.lock = threading.RLock()

    def note_host_data(self, size_bytes: int) -> None:  # noqa: B027
        """Told of data that waits on the host, which pending work may keep alive."""

    @abstractmethod
    def record(self, node: Node, cell: Cell) -> None:
        """Computes `node`, now or later, and points `cell` at it."""

    @abstractmethod
    def flush(self) -> None:
        """Starts all pending work."""

    @abstractmethod
    def read(self, cell: Cell, layout: Layout, offset: int) -> Array:
        """The stored bits of a view of `cell`, in memory that the caller owns."""

    async def read_async(self, cell: Cell, layout: Layout, offset: int) -> Array:
        return self.read(cell, layout, offset)
