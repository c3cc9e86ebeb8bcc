"""After a plan has failed: computes its nodes one by one, and takes back the writes that cannot stand."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Thread, current_thread
from typing import NamedTuple

import numpy as np

from ..._graph import host
from ..._graph.node import Cell, Node, Supplied
from ..._graph.primitives import EMPTY, FILL, UPDATES
from ..._graph.transactions import Transaction
from .planner.program import live_nodes

_PARTLY_APPLIED = (
    "An earlier flush had made some writes of this backward pass or optimizer step, and those remain."
)


@dataclass(eq=False)
class _Unit:
    """Transactions that are taken back together: one alone, or those of a compiled call."""

    thread: Thread
    writes: Counter[Transaction] = field(default_factory=Counter)
    before: dict[Cell, Cell] = field(default_factory=dict)  # a pin on the value that it found in each cell
    error: Exception | None = None


@dataclass(eq=False)
class _History:
    """A cell that pending nodes write to."""

    good: Node  # its latest value that has not failed
    born: int  # the position of its first value among the pending nodes, or -1
    thread: Thread
    is_unfinished: bool  # whether it is new and not yet filled, as the result of `cat` is piece by piece
    keeps_failure: bool = False
    has_failed: bool = False


class _Task(NamedTuple):
    # Pins keep each value for as long as a later node reads it.
    pin: Cell
    source_pins: list[Cell]
    position: int
    is_needed: bool  # if not, it is only something to fall back to
    cell: Cell | None  # the cell that it writes to
    unit: _Unit | None  # the unit that the write is part of
    call: _Unit | None  # the compiled call that made it


class Recovery:
    """It keeps no node but through its tasks, so that memory is freed as they are done."""

    def __init__(self, pending: Sequence[Node], calls: Sequence[Sequence[Node]]) -> None:
        self._histories: dict[Cell, _History] = {}
        self._units: dict[object, _Unit] = {}
        self._origins: dict[int, int] = {}  # by an error's id, the position of the node that first met it
        self._errors: dict[Thread, Exception] = {}

        positions = {node: position for position, node in enumerate(pending)}
        call_of: dict[Node, _Unit] = {}
        for number, nodes in enumerate(calls):
            call = self._units[number] = _Unit(current_thread())
            call_of.update(dict.fromkeys(nodes, call))
        needed = live_nodes(pending)
        written = _cells_written(pending)
        unit_of = {}
        pins = []  # so that what a cell may fall back to counts as live
        for node in pending:
            if node.write is not None and (cell := written.get(node)) is not None:
                unit_of[node] = self._note_write(node, cell, positions, call_of)
                pins += [each.pinned() for each in (node, node.write.previous) if not _is_plain(each)]
            elif node.write is not None and node.write.transaction is not None:
                node.write.transaction.writes -= 1  # to a tensor that is gone
            node.write = None
        self._tasks = deque(
            _Task(
                node.pinned(),
                [source.pinned() for source in node.source_nodes()],
                positions[node],
                node in needed,
                written.get(node),
                unit_of.get(node),
                call_of.get(node),
            )
            for node in reversed(live_nodes(pending))
        )

    def _note_write(
        self, node: Node, cell: Cell, positions: dict[Node, int], call_of: dict[Node, _Unit]
    ) -> _Unit | None:
        assert node.write is not None
        previous, transaction, thread = node.write
        if cell not in self._histories:
            born = positions.get(previous, -1)
            if previous.primitive is FILL and previous.data is None:  # a copy, which keeps its scalar
                previous = Node(FILL, previous.sources, None, previous.dtype, previous.shape, previous.size)
            self._histories[cell] = _History(
                previous, born, thread, born >= 0 and previous.primitive is EMPTY
            )
        unit = call_of.get(node)
        if transaction is None:
            # Writes to tensors that the call itself made need no undoing.
            return unit if self._histories[cell].born < 0 else None
        unit = unit or self._units.setdefault(transaction, _Unit(thread))
        unit.writes[transaction] += 1
        return unit

    def run(self, compute: Callable[[Sequence[Node]], None]) -> dict[Thread, Exception]:
        """Returns the error that each thread must raise."""
        while self._tasks:
            self._attempt(self._tasks.popleft(), compute)
        for unit in reversed(self._units.values()):
            if unit.error is None and any(each.is_open for each in unit.writes):
                unit.error = self._errors.get(unit.thread)  # which is about to cut it short
            if unit.error is not None:
                self._take_back(unit, unit.error)
        for cell, history in self._histories.items():
            error = cell.node.data
            if isinstance(error, Exception):
                self._errors.setdefault(history.thread, error)
                if not history.keeps_failure:
                    _restore(cell, history.good)
        return self._errors

    def _attempt(self, task: _Task, compute: Callable[[Sequence[Node]], None]) -> None:
        node, cell, unit = task.pin.node, task.cell, task.unit
        task.source_pins.clear()  # so that a write can take over its base
        if cell is not None and unit is not None and cell not in unit.before:
            unit.before[cell] = self._histories[cell].good.pinned()
        inherited = [each.data for each in node.source_nodes() if isinstance(each.data, Exception)]
        error = next(iter(inherited), None) or (unit.error if unit else None)
        if error is None:
            try:
                compute([node])
            except Exception as raised:
                error = raised.with_traceback(None)
                error.__context__ = None  # failed tensors keep the error, and its frames would keep buffers
                self._origins.setdefault(id(error), task.position)
        if error is not None:
            node.data, node.sources = error, ()
            self._note_failure(task, error)
        elif cell is not None:
            history = self._histories[cell]
            history.good, history.has_failed, history.keeps_failure = node, False, False
            history.is_unfinished &= node.op in UPDATES

    def _note_failure(self, task: _Task, error: Exception) -> None:
        if task.is_needed:
            if id(error) in self._origins:
                self._errors.setdefault(current_thread(), error)
            for unit in filter(None, (task.unit, task.call)):
                unit.error = unit.error or error
        history = None if task.cell is None else self._histories[task.cell]
        if history is not None and not history.has_failed:
            # An op that builds its result by writes, as `pad` does, must not hand out half of it.
            is_result = task.pin.node.op in UPDATES and history.born > self._origins.get(id(error), -1)
            history.has_failed, history.keeps_failure = True, is_result or history.is_unfinished

    def _take_back(self, unit: _Unit, error: Exception) -> None:
        for cell, pin in unit.before.items():
            old = pin.node
            if old.primitive is EMPTY and self._histories[cell].born >= 0:  # a first gradient
                old = Node(FILL, (0,), None, old.dtype, old.shape, old.size)
            _restore(cell, old)
        if unit.before:
            self._errors.setdefault(unit.thread, error)
        if any(each.writes > count for each, count in unit.writes.items()):
            error.add_note(_PARTLY_APPLIED)
            return
        for undos in (each for transaction in unit.writes for each in transaction.undos):
            while undos:
                undos.pop()()


def _cells_written(pending: Sequence[Node]) -> dict[Node, Cell]:
    """The writes that lead without a break to what a cell holds now."""
    written: dict[Node, Cell] = {}
    replaced: set[Node] = set()
    for node in reversed(pending):
        cell = node.owner()
        if node.write is not None and cell is not None and (cell.node is node or node in replaced):
            written[node] = cell
            replaced.add(node.write.previous)
    return written


def _is_plain(node: Node) -> bool:
    """Whether a cell can go back to it with no kernel."""
    return node.primitive is EMPTY or node.primitive is FILL


def _restore(cell: Cell, old: Node) -> None:
    if old.primitive is FILL and old.data is None:  # it waits on the host, since the device may be full
        (scalar,) = old.sources
        bits = host.encode(scalar.value if isinstance(scalar, Supplied) else scalar, old.dtype)
        old = Node.holding(np.full(old.size, bits), old.dtype, old.size)
    if old.data is not None and not isinstance(old.data, Exception):
        cell.point_at(old)
