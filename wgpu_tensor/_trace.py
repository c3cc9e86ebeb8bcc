"""What `compile` observes of one call. `_compile.py` decides whether that can be replayed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING
from weakref import WeakSet, ref

from ._compiler.executor import GpuExecutor
from ._graph.executor import Executor
from ._graph.node import Cell, Node, Supplied
from ._mode import MODE

if TYPE_CHECKING:
    from ._tensor import Tensor

_MOST_NODES = 100_000

# Counts the changes that a replay could not see through a cell: `x.data = y`, a new parameter, `eval()`.
rebindings = 0
captured: WeakSet[Cell] = WeakSet()


def note_rebinding(tensor: Tensor | None = None) -> None:
    """Makes compiled functions trace again: all, or only if one of them has captured `tensor`."""
    global rebindings
    if tensor is None or tensor._cell in captured:
        rebindings += 1
    if tensor is not None and (trace := MODE.get().trace) and trace.is_from_outside(tensor._cell):
        trace.rebound.append(ref(tensor))


def note_addressing(cell: Cell) -> None:
    """For what depends on where a tensor lies in its storage, so that no copy can stand in for it."""
    if trace := MODE.get().trace:
        trace.addressed.add(cell)


def note_new_history(cell: Cell, trace: Trace | None) -> None:
    """For a write that the tape follows. A replay would neither repeat that nor see it."""
    if trace is not None:
        if not trace.is_from_outside(cell):
            return
        trace.abandon("gives a tensor from outside a history")
    if cell in captured:
        note_rebinding()


class Trace:
    """Keeps a call's nodes away from the device's own list, so that no flush cuts them."""

    def __init__(self, executor: GpuExecutor, arguments: Iterable[Cell]) -> None:
        self.executor = executor
        self._arguments = WeakSet(arguments)
        self.nodes: list[Node] = []
        self.constants: set[Node] = set()  # data that the call brought from Python
        self.first_values: dict[Cell, Node] = {}  # what each written cell held before
        self.first_grads: dict[int, tuple[Tensor, Tensor | None]] = {}  # by id, for each `.grad` touched
        self.consulted: WeakSet[Cell] = WeakSet()  # captured, if only for a shape, a history or a hook
        self.rebound: list[ref[Tensor]] = []  # harmless if they die with the call, as `x.detach()` does
        self.addressed: WeakSet[Cell] = WeakSet()
        self.supplied: list[Supplied] = []
        self.abandoned: str | None = None

    def record(self, executor: Executor, node: Node, cell: Cell) -> None:
        if executor is not self.executor:
            self.abandon(f"computes on {executor.device} as well as {self.executor.device}")
        elif len(self.nodes) >= _MOST_NODES:
            self.abandon(f"runs more than {_MOST_NODES:,} operations")
        if self.abandoned:
            executor.record(node, cell)
        else:
            cell.point_at(node)
            self.consult(cell, *(each[0].owner() for each in node.sources if isinstance(each, tuple)))
            self.nodes.append(node)

    def consult(self, *cells: Cell | None) -> None:
        for cell in cells:
            if cell is not None and self.is_from_outside(cell) and cell not in self._arguments:
                self.consulted.add(cell)

    def is_from_outside(self, cell: Cell) -> bool:
        first = self.first_values.get(cell, cell.node)
        return first.data is not None and first not in self.constants  # all was computed before the call

    def abandon(self, reason: str) -> None:
        """Lets the rest of the call run eagerly."""
        if not self.abandoned:
            self.abandoned = reason
            self.release()

    def release(self) -> None:
        self.executor.adopt(self.nodes)
        self.nodes = []
