"""What an executor does for the layers above it."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

from .._graph.device import device
from .._graph.dtypes import dtype
from .._graph.host import Array
from .._graph.layout import Layout
from .._graph.node import Cell, Node
from .._runtime.sources import ByteSource


class Reading(Protocol):
    """Gives an array that the caller owns. At most one of its two methods is called, once."""

    def wait(self) -> Array: ...

    async def wait_async(self) -> Array: ...


class FinishedReading(NamedTuple):
    array: Array

    def wait(self) -> Array:
        return self.array

    async def wait_async(self) -> Array:
        return self.array


class Executor(ABC):
    """Ops ask an executor what it can do, and never which one it is."""

    device: device
    is_host: bool  # whether its tensors lie in main memory, and so move to any other device that they meet
    is_lazy: bool  # whether work runs after its call, so that reading waits, and bad data is found late
    scatters_in_order: bool  # whether of two updates of one place, the later index always lands later
    dtypes: frozenset[dtype]
    instead_of: Executor | None = None  # the one that its tensors were meant for, which lacks their dtype
    binding_bytes: int  # how much of one tensor a kernel can reach
    binding_slack = 0  # the bytes by which alignment may widen the binding of a view
    most_elements: int  # of one operand
    buffer_bytes: int  # how much a tensor can hold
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
    def has_kernel(self, name: str, of: dtype) -> bool:
        """Whether it can compute the primitive of that name, which is not an elementwise one."""

    @abstractmethod
    def tallest_panel(self, width: int) -> int:
        """The most rows of a matrix of `width` columns that one node can factor."""

    @abstractmethod
    def load(self, source: ByteSource, offset: int, length: int, of: dtype) -> Any:
        """Bytes of a file as a node's data, with no whole copy on the way."""

    @abstractmethod
    def record(self, node: Node, cell: Cell) -> None:
        """Computes `node`, now or later, and points `cell` at it."""

    @abstractmethod
    def flush(self) -> None:
        """Starts all pending work."""

    @abstractmethod
    def start_read(self, cell: Cell, layout: Layout, offset: int) -> Reading:
        """Starts to fetch the stored bits of a view of `cell`."""

    def one_submit(self) -> AbstractContextManager[Any]:
        """Lets a read at the end of the block share the submit of the work before it."""
        return nullcontext()
