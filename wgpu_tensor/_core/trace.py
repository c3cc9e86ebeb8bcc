"""The operations of one call that `compile` is watching. `_capture/` decides whether they can be replayed."""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from .._executors.interface import Executor
from .._executors.webgpu.executor import GpuExecutor
from .._graph.node import Cell, Node, Supplied
from .._support.debugging import is_debugging
from .mode import MODE, changed_mode

if TYPE_CHECKING:
    from collections.abc import Callable

    from .._tensor import Tensor

_MOST_NODES = 100_000
DISTURBED = "writes a tensor that another thread is using"


def note_addressing(cell: Cell) -> None:
    """For what depends on where a tensor lies in its storage, so that no copy can stand in for it."""
    if trace := MODE.get().trace:
        trace.addressed.add(cell)


def note_new_history(cell: Cell, trace: Trace | None) -> None:
    """For a write that the tape follows, which a replay would not repeat."""
    if trace is not None and trace.is_from_outside(cell):
        trace.abandon("gives a tensor from outside a history")


class Trace:
    """Keeps a call's nodes away from the device's own list, so that no flush cuts them."""

    def __init__(self, executor: GpuExecutor, first_entry: int, locate: Callable[[FrameType], str]) -> None:
        self.executor = executor
        self.first_entry = first_entry  # the tape's older entries are from outside
        self.nodes: dict[Node, None] = {}
        self.constants: set[Node] = set()  # data that the call brought from Python
        self.first_values: dict[Cell, Node] = {}  # what each written cell held before
        self.first_grads: dict[int, tuple[Tensor, Tensor | None]] = {}  # by id, for each `.grad` touched
        self.addressed: WeakSet[Cell] = WeakSet()
        self.supplied: list[Supplied] = []
        self.abandoned: str | None = None
        self._locate = locate

    def record(self, executor: Executor, node: Node, cell: Cell) -> None:
        if executor is not self.executor:
            self.abandon(f"computes on {executor.device} as well as {self.executor.device}")
        elif len(self.nodes) >= _MOST_NODES:
            self.abandon(f"runs more than {_MOST_NODES:,} operations")
        with self.executor.lock:
            if len(self.executor.traces) > 1:
                self.executor.claim(node.source_nodes(), self)
            if self.abandoned is None:
                self.nodes[node] = None  # first, so that an interrupt leaves no cell on a forgotten node
                cell.point_at(node)
                return
        executor.record(node, cell)

    def is_from_outside(self, cell: Cell) -> bool:
        first = self.first_values.get(cell, cell.node)
        return first not in self.nodes and first not in self.constants

    def abandon(self, reason: str) -> None:
        """Lets the rest of the call run eagerly."""
        if self.abandoned is None:
            self.release(reason + self._locate(sys._getframe()))

    def release(self, reason: str = DISTURBED) -> None:
        """Hands the nodes to the device. It also does so for a trace that an interrupt has left behind."""
        with self.executor.lock:
            self.abandoned = self.abandoned or reason
            self.executor.adopt(self)


def record_traced(trace: Any, executor: Executor, node: Node, cell: Cell) -> None:
    if is_debugging():
        run_eagerly("runs under launch blocking or anomaly detection")
    trace.record(executor, node, cell)


def supplied(supply: Callable[[], Any]) -> Supplied:
    """A scalar operand that `compile` asks for again before each replay."""
    trace = MODE.get().trace
    if trace is None:
        return Supplied(supply)
    with changed_mode(trace=None):
        trace.supplied.append(Supplied(supply))
    return trace.supplied[-1]


def run_eagerly(reason: str) -> None:
    """Tells `compile` that this call cannot be replayed.

    `reason` completes the warning "f runs eagerly, because it ...".
    """
    trace = MODE.get().trace
    if trace is not None:
        trace.abandon(reason)


def at_each_replay(effect: Callable[[], Any]) -> None:
    """Runs Python that `compile` must run again at each replay, in order with the supplied scalars."""
    supplied(effect)
