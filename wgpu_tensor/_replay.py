"""Turns one traced call into a recording, and runs a recording again on other tensors."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _pytree, _trace
from ._compiler.plan import Plan
from ._compiler.program import serialize
from ._core import wrap
from ._graph.dtypes import dtype
from ._graph.layout import Layout
from ._graph.node import Cell, Node
from ._runtime.interrupts import uninterrupted
from ._tensor import Tensor
from ._trace import Trace


class NotReplayable(Exception):
    """Says why, in words that follow "it"."""


def outline(tensor: Tensor | None) -> tuple[Any, ...] | None:
    """All that a graph can depend on in a tensor, apart from its values."""
    if tensor is None:
        return None
    layout = tensor._layout
    return (
        layout.shape,
        layout.strides,
        tensor._offset,
        tensor._cell.node.size,
        tensor.dtype,
        tensor._executor,
    )


class _Handle(NamedTuple):
    """A tensor to be made again, over the cell at `place`."""

    place: int
    layout: Layout
    offset: int
    dtype: dtype


class Recording:
    """A call's graph, and where its inputs come from and its results go.

    Cells are known by place: the arguments', then those of the gradients that the call found, then the
    captured ones, then the new ones. Nodes are too: the constants, then the plan's outputs.
    """

    def __init__(self, trace: Trace, arguments: Sequence[Tensor], result: Any) -> None:
        made = {*trace.nodes, *trace.constants}
        written = {cell: node for cell, node in trace.first_values.items() if node not in made}

        def is_old(cell: Cell) -> bool:
            return cell in written or cell.node not in made

        graded = [pair for pair in trace.first_grads.values() if is_old(pair[0]._cell)]
        trace.first_values.clear()  # these would keep the call's temporaries alive
        trace.first_grads.clear()
        constants = {node: node.pinned() for node in trace.constants}  # so that no plan overwrites one
        constant_owners = {
            node: owner for node in constants if (owner := node.owner()) and owner.node is node
        }
        program = serialize(trace.nodes, trace.executor.window_bytes)

        cells = [each._cell for each in arguments] + [grad._cell for _, grad in graded if grad is not None]
        given = len(cells)

        def place_of(cell: Cell) -> int:
            if cell not in places:
                places[cell] = len(cells)
                cells.append(cell)
            return places[cell]

        places = {cell: place for place, cell in reversed(list(enumerate(cells)))}
        self._aliasing = [places[cell] for cell in cells]
        self._constants: list[Node] = []
        self._inputs: list[int] = []  # a cell's place, or the complement of a constant's
        for node in program.inputs:
            owner = node.owner()
            if node not in made and owner is not None and written.get(owner, owner.node) is node:
                self._inputs.append(place_of(owner))
            else:
                self._inputs.append(~len(self._constants))
                self._constants.append(node)

        leaves, self._tree = _pytree.flatten(result)
        results = [
            each for each in (*leaves, *(tensor._grad for tensor, _ in graded)) if isinstance(each, Tensor)
        ]
        if any(each.requires_grad for each in results):
            raise NotReplayable("returns a tensor that requires grad")
        for cell in (*written, *(each._cell for each in results if is_old(each._cell))):
            place_of(cell)
        self._captured = [weakref.ref(cell) for cell in cells[given:]]
        self._consulted = trace.consulted
        self._old_cells = len(cells)

        def handle(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            return _Handle(place_of(value._cell), value._layout, value._offset, value.dtype)

        self._results = list(map(handle, leaves))
        self._grads = [(outline(before), handle(tensor._grad)) for tensor, before in graded]
        positions = {id(each): index for index, each in enumerate(arguments)}
        self._graded = [positions.get(id(tensor), weakref.ref(tensor)) for tensor, _ in graded]

        changed = [*written, *cells[self._old_cells :]]
        self._constants += [cell.node for cell in changed if cell.node in constants]
        nodes = {node: place for place, node in enumerate((*self._constants, *program.outputs))}
        self._stores = [(places[cell], nodes[cell.node]) for cell in changed]
        self._cell_count = len(cells)
        stored = {cell.node for cell in changed}
        self.leaks = not stored.issuperset([*program.outputs, *constant_owners])

        self._pins = [node.pinned() for node in self._constants]
        self._constant_data: list[Any] = [
            each.data.tobytes() if each in made else each for each in self._constants
        ]
        self._outputs = [(node.dtype, node.size) for node in program.outputs]
        self._key, self._integers, self._floats = program.key, program.integers, program.floats
        self._patches, self._supplied = program.supplied, trace.supplied
        self._executor = trace.executor
        self._plan: Plan | None = None
        # An argument that was the same each time may have been captured too, so it has to stay the same.
        self._same_arguments = {index: weakref.ref(each._cell) for index, each in enumerate(arguments)}
        self.rebindings = _trace.rebindings

    def only_reads(self, argument: int) -> bool:
        place = self._aliasing[argument]
        handles = [each for each in self._results if type(each) is _Handle]
        return argument not in self._graded and all(place != each[0] for each in (*self._stores, *handles))

    def found_grads(self) -> Hashable:
        """Which gradients were there already. Calls that differ in that may each have their own graph."""
        return tuple(before for before, _ in self._grads)

    def _parameters(self, values: Sequence[Any]) -> tuple[list[int], list[float]]:
        integers, floats = self._integers.copy(), self._floats.copy()
        for (_, position, kind), value in zip(self._patches, values, strict=True):
            if kind is complex:
                floats[position : position + 2] = value.real, value.imag
            else:
                (floats if kind is float else integers)[position] = value
        return integers, floats

    def _identity(self) -> tuple[Any, ...]:
        parameters = repr(self._parameters([0] * len(self._patches)))  # as text, so that NaN equals NaN
        tensors = [each if isinstance(each, int) else id(each()) for each in (*self._graded, *self._captured)]
        wiring = self._aliasing, self._inputs, self._stores, self._grads, self._tree, tensors
        results = [each if type(each) in (_Handle, int, float, str) else id(each) for each in self._results]
        return self._key, parameters, wiring, results, self._constant_data, len(self._supplied)

    def confirms(self, earlier: Recording) -> bool:
        """Whether an earlier call did just the same. If so, this one may be replayed."""
        if self._identity() != earlier._identity():
            return False
        kept = earlier._same_arguments
        self._same_arguments = {at: ref for at, ref in self._same_arguments.items() if kept.get(at) is ref}
        self._plan = self._executor.plan(self._key, True) if self._outputs else None
        _trace.captured.update(filter(None, (ref() for ref in self._captured)))
        _trace.captured.update(self._consulted)
        return True

    def _gather(self, arguments: Sequence[Tensor]) -> tuple[list[Any], list[Any]] | None:
        """The old cells and the tensors with gradients, unless something has changed since the trace."""
        cells: list[Any] = [each._cell for each in arguments]
        if any(cells[at] is not ref() for at, ref in self._same_arguments.items()):
            return None
        graded = [arguments[each] if isinstance(each, int) else each() for each in self._graded]
        for tensor, (before, _) in zip(graded, self._grads, strict=True):
            if tensor is None or outline(tensor._grad) != before:
                return None
            if tensor._grad is not None:
                cells.append(tensor._grad._cell)
        given = len(cells)
        cells += [ref() for ref in self._captured]
        distinct = len(set(self._aliasing)) + len(cells) - given
        if None in cells or len(set(cells)) != distinct:
            return None
        if any(cells[place] is not cells[first] for place, first in enumerate(self._aliasing)):
            return None
        donated = self._plan.donated_inputs if self._plan else ()
        return None if any(cells[self._inputs[slot]].node.pin() for slot in donated) else (cells, graded)

    def _copy_of(self, constant: int) -> Node:
        """A node has one owner, so a constant that is a result cannot be handed out itself."""
        node, bits = self._constants[constant], self._constant_data[constant]
        return Node.holding(np.frombuffer(bits, node.dtype._storage), node.dtype, node.size)

    def replay(self, arguments: Sequence[Tensor]) -> tuple[Any] | None:
        """The result in a tuple, or None if this recording does not apply."""
        executor = self._executor
        with executor.lock:
            gathered = self._gather(arguments)
            if gathered is None:
                return None
            executor.gpu.get_ready()
            with uninterrupted():
                return (self._run(*gathered),)

    def _run(self, cells: list[Any], graded: list[Any]) -> Any:
        executor = self._executor
        for scalar in self._supplied:
            scalar.value = scalar.supply()
        executor.flush()
        nodes = self._constants.copy()
        if self._plan is not None:
            inputs = [cells[place].node if place >= 0 else nodes[~place] for place in self._inputs]
            parameters = self._parameters([scalar.value for scalar, _, _ in self._patches])
            if self._plan.has_checks:
                executor.gpu.faults.note_check()
            buffers = executor.run(self._plan, inputs, *parameters)
            nodes += [
                Node.holding(buffer, *each) for buffer, each in zip(buffers, self._outputs, strict=True)
            ]
        cells += [Cell() for _ in range(self._cell_count - self._old_cells)]
        for place, node in self._stores:
            cells[place].point_at(nodes[node] if node >= len(self._constants) else self._copy_of(node))

        def restored(each: Any) -> Any:
            return wrap(cells[each.place], *each[1:], executor) if type(each) is _Handle else each

        for tensor, (_, after) in zip(graded, self._grads, strict=True):
            tensor._grad = restored(after)
        return _pytree.unflatten(map(restored, self._results), self._tree)
