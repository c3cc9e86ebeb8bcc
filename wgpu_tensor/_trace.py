"""What `compile` observes of one call. `_compile.py` decides whether that can be replayed."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakSet

from ._compiler.executor import GpuExecutor
from ._graph.executor import Executor
from ._graph.node import Cell, Node, Supplied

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


class Trace:
    """Keeps a call's nodes away from the device's own list, so that no flush cuts them."""

    def __init__(self, executor: GpuExecutor) -> None:
        self.executor = executor
        self.nodes: list[Node] = []
        self.constants: set[Node] = set()  # data that the call brought from Python
        self.first_values: dict[Cell, Node] = {}  # what each written cell held before
        self.first_grads: dict[int, tuple[Tensor, Tensor | None]] = {}  # by id, for each `.grad` touched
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
            self.nodes.append(node)

    def abandon(self, reason: str) -> None:
        """Lets the rest of the call run eagerly."""
        if not self.abandoned:
            self.abandoned = reason
            self.release()

    def release(self) -> None:
        self.executor.adopt(self.nodes)
        self.nodes = []
