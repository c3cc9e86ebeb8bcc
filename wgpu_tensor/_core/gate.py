"""Keeps a step from changing parameters and their state once a kernel has found bad data.

The host does not know of a fault until it reads something back. So one small kernel, the gate, looks at the
fault word, and each write chooses between its new value and the old one by that kernel's result.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from .._executors.webgpu.executor import GpuExecutor
from .._graph import dtypes
from .._graph.layout import contiguous, expanded
from .._graph.node import Cell, Node, Source
from .._graph.primitives import FILL, GATE, Pointwise
from .._graph.transactions import CURRENT, Transaction, Undo
from .allocation import generate
from .copies import COPY
from .dispatch import apply
from .mode import MODE, changed_mode
from .state import wrap
from .trace import supplied
from .updates import WRITE

if TYPE_CHECKING:
    from .._tensor import Tensor

_SCALAR = contiguous(())
CHOOSE = Pointwise("where")  # it has no rules, since writes lie below the tape


class _Gate(NamedTuple):
    is_open: Tensor | None  # None where no check can have failed
    undos: list[Undo]


class GatedStep(Transaction):
    def __init__(self, tensors: Iterable[Tensor]) -> None:
        super().__init__()
        self._gates: dict[GpuExecutor, _Gate] = {}
        self._chosen: Tensor | None = None
        self.cells.update([each._cell for each in tensors if isinstance(each._executor, GpuExecutor)])

    def includes(self, cell: Cell, write: Node) -> bool:
        if (
            cell.node.primitive is FILL and cell.node.sources and write.primitive is COPY
        ):  # state that this step has just made
            self.cells.add(cell)
        return cell in self.cells

    def release(self) -> None:
        # After a closure's backward pass, there are new checks to wait for.
        self._gates.clear()
        self._chosen = None

    def gate(self, executor: GpuExecutor) -> _Gate:
        if executor not in self._gates:
            faults, is_open = executor.gpu.faults, None
            undos: list[Undo] = []
            if faults.may_be_set() or MODE.get().trace is not None:  # a replay may follow any check
                with executor.lock:
                    number = supplied(lambda: faults.note_gate(undos))
                    is_open = generate(GATE, _SCALAR, dtypes.bool_, executor, number)
            self.undos.append(undos)
            self._gates[executor] = _Gate(is_open, undos)
        return self._gates[executor]

    def guarded(self, write: Node, old: Node, executor: GpuExecutor) -> Node:
        is_open = self.gate(executor).is_open
        if is_open is None:
            return write
        shape, of = write.shape, write.dtype
        if write.primitive is COPY:
            condition = is_open._cell.node, expanded(_SCALAR, shape), 0
            sources = condition, write.sources[0], (old, contiguous(shape), 0)
            return Node(CHOOSE, sources, None, of, shape, write.size)

        def tensor(source: Any) -> Tensor:
            return wrap(source[0].pinned(), source[1], source[2], source[0].dtype, executor)

        # A partial write gets the region's own values, and a scatter gets indices that it skips.
        region, second, *rest = write.sources
        with changed_mode(grad_enabled=False, level=None):
            otherwise = tensor(region) if write.primitive is WRITE else -1
            chosen = self._chosen = apply(CHOOSE, is_open, tensor(second), otherwise)
        source: Source = chosen._cell.node, chosen._layout, 0
        return Node(write.primitive, (region, source, *rest), write.attrs, of, shape, write.size)


def if_skipped(param: Tensor, undo: Undo) -> None:
    """Calls `undo` if this step's update of `param` turns out not to have been made."""
    step = CURRENT.get()
    if isinstance(step, GatedStep) and isinstance(param._executor, GpuExecutor):
        step.gate(param._executor).undos.append(undo)
