"""Writes that stand or fall together: those of one backward pass, or of one optimizer step.

`_executors/webgpu/recovery.py` takes them back when a flush fails.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from threading import Thread
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from .node import Cell, Node

Undo: TypeAlias = Callable[[], None]


class Transaction:
    """Takes in the writes to `cells` that are made while it is the current one."""

    def __init__(self) -> None:
        self.cells: set[Cell] = set()
        self.undos: list[list[Undo]] = []  # for what changed on the host along with the writes
        self.writes = 0
        self.is_open = True

    def run(self, work: Callable[[], Any]) -> Any:
        # Not a context manager, in whose own frames Ctrl-C could leave it current for good.
        outer = CURRENT.get()
        try:
            CURRENT.set(self)
            return work()
        finally:
            CURRENT.set(outer)
            self.is_open = False
            self.cells.clear()  # the writes refer to this object, so that would be a cycle
            self.release()
            if outer is not None:
                outer.release()

    def includes(self, cell: Cell, write: Node) -> bool:
        return cell in self.cells

    def guarded(self, write: Node, old: Node, executor: Any) -> Node:
        """What to record in the place of one of its writes."""
        return write

    def release(self) -> None:
        """Called when it ends, and when one inside it has."""


CURRENT: ContextVar[Transaction | None] = ContextVar("wgpu_tensor_transaction", default=None)


def enlist(cell: Cell) -> None:
    """Makes the current transaction take in the writes to `cell`."""
    transaction = CURRENT.get()
    if transaction is not None:
        transaction.cells.add(cell)


class Write(NamedTuple):
    """What a pending node knows if it took another's place in a cell."""

    previous: Node
    transaction: Transaction | None
    thread: Thread
