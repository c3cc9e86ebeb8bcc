"""Turns one traced call into a recording, and runs a recording again on other tensors."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter, call, itemgetter
from typing import Any, NamedTuple

import numpy as np

from .._core.autograd.tape import history
from .._core.trace import Trace
from .._executors.webgpu.planner.program import serialize
from .._graph.node import Cell, Node
from .._runtime.interrupts import uninterrupted
from .._tensor import Tensor
from .graph import Graph
from .outlines import tensor_metadata
from .reasons import NotReplayable
from .results import Handle, Results
from .tapes import Replayer

_OLD, _CONSTANT, _OUTPUT = range(3)
_NODE, _PIN = attrgetter("node"), attrgetter("node.pin")


class _Value(NamedTuple):
    """Where a replay finds a node: in an old cell, among the constants, or among the plan's outputs."""

    kind: int
    number: int


class _Store(NamedTuple):
    place: int
    value: _Value


class _Gradient(NamedTuple):
    """A `.grad` that the call read or assigned."""

    tensor: int | weakref.ref[Tensor]  # an argument's position, or a captured tensor
    before: Hashable  # its metadata when the call began
    after: Handle | None
    is_untouched: bool


class _Cells:
    """Numbers a call's cells: those that it was given, then the captured ones, then the new ones."""

    def __init__(self, given: Sequence[Cell]) -> None:
        self.all = list(given)
        self._places = {cell: place for place, cell in reversed(list(enumerate(given)))}

    def place_of(self, cell: Cell) -> int:
        if cell not in self._places:
            self._places[cell] = len(self.all)
            self.all.append(cell)
        return self._places[cell]


class _Constant(NamedTuple):
    pin: Cell  # so that no plan overwrites it
    data: bytes | None  # if the call made it from Python data

    def fresh(self) -> Node:
        """A node has one owner, so a constant that is a result cannot be handed out itself."""
        node = self.pin.node
        assert self.data is not None
        return Node.holding(np.frombuffer(self.data, node.dtype._storage), node.dtype, node.size)


class Recording:
    """A call's graph, and where its inputs come from and its results go."""

    def __init__(
        self,
        trace: Trace,
        arguments: Sequence[Tensor],
        result: Any,
        outside: Mapping[int, Any],
        replayer: Replayer,
    ) -> None:
        made = {*trace.nodes, *trace.constants}
        written = {cell: node for cell, node in trace.first_values.items() if node not in made}

        def is_old(cell: Cell) -> bool:
            return cell in written or cell.node not in made

        graded = [pair for pair in trace.first_grads.values() if is_old(pair[0]._cell)]
        trace.first_values.clear()  # these would keep the call's temporaries alive
        trace.first_grads.clear()
        kept_constants = [node for node in trace.constants if (owner := node.owner()) and owner.node is node]
        pins = {node: node.pinned() for node in trace.constants}
        program = serialize(list(trace.nodes), trace.executor.binding_bytes)
        self._graph = Graph(trace, program)

        given = [each._cell for each in arguments] + [grad._cell for _, grad in graded if grad is not None]
        cells = _Cells(given)
        self._aliasing = list(map(cells.place_of, given))
        self._constants: list[_Constant] = []
        values = {node: _Value(_OUTPUT, at) for at, node in enumerate(program.outputs)}
        holders = {written.get(cell, cell.node): cell for cell in reversed(given)}

        def value_of(node: Node) -> _Value:
            if node not in values:
                holder = holders.get(node) or node.owner()
                if node not in made and holder is not None and written.get(holder, holder.node) is node:
                    values[node] = _Value(_OLD, cells.place_of(holder))
                else:
                    values[node] = _Value(_CONSTANT, len(self._constants))
                    self._constants.append(
                        _Constant(node.pinned(), node.data.tobytes() if node in pins else None)
                    )
            return values[node]

        self._inputs = list(map(value_of, program.inputs))
        self._results = Results(result, arguments, outside, trace, cells.place_of, replayer)
        for segment in self._results.segments:
            segment.values = list(map(value_of, segment.values))
        positions = {id(each): at for at, each in enumerate(arguments)}
        self._gradients = [
            _gradient(positions.get(id(tensor), weakref.ref(tensor)), before, tensor._grad, cells.place_of)
            for tensor, before in graded
        ]
        changed = dict.fromkeys([*written, *(cell for cell in cells.all if not is_old(cell))])
        self._stores = [_Store(cells.place_of(cell), value_of(cell.node)) for cell in changed]
        self._others = [weakref.ref(cell) if is_old(cell) else None for cell in cells.all[len(given) :]]

        # Whether a new tensor outlives the call without being returned or written into an existing one.
        saved = {value for segment in self._results.segments for value in segment.values}
        accounted = saved | {store.value for store in self._stores}
        self.leaks = not accounted.issuperset(map(values.get, [*program.outputs, *kept_constants]))

    def only_reads(self, argument: int) -> bool:
        place = self._aliasing[argument]
        is_graded = any(each.tensor == argument for each in self._gradients if type(each.tensor) is int)
        is_stored = any(store.place == place for store in self._stores)
        return not (is_graded or is_stored or self._results.aliases(argument, place))

    def _identity(self) -> tuple[Any, ...]:
        def known(each: Any) -> Any:
            return ("object", id(each())) if type(each) is weakref.ref else each

        constants = [each.pin.node if each.data is None else each.data for each in self._constants]
        gradients = [each._replace(tensor=known(each.tensor)) for each in self._gradients]
        wiring = self._aliasing, list(map(known, self._others)), self._inputs, self._stores
        return self._graph.identity, wiring, constants, gradients, self._results.identity

    def repeats(self, earlier: Recording) -> bool:
        """Whether an earlier call did just the same."""
        return self._identity() == earlier._identity()

    def prepare(self) -> None:
        """Builds the plan, and works out what each replay looks up, so that little of one runs in Python."""
        self._donated_places = [self._inputs[slot].number for slot in self._graph.prepare()]
        self._donated = _getter(self._donated_places)
        old_places = [at for at, each in enumerate(self._others, len(self._aliasing)) if each is not None]
        self._old_cells = _getter([*range(len(self._aliasing)), *old_places])
        self._makers = [each or Cell for each in self._others]
        self._cell_count = len(set(self._aliasing)) + len(self._others)
        # A replay lists its nodes end to end: those of the old cells, the constants, and the outputs.
        old = {place: at for at, place in enumerate([*range(len(self._aliasing)), *old_places])}
        starts = {_CONSTANT: len(old), _OUTPUT: len(old) + len(self._constants)}
        self._position: Callable[[Any], int] = lambda value: (
            old[value.number] if value.kind == _OLD else starts[value.kind] + value.number
        )
        self._input_nodes = _getter(list(map(self._position, self._inputs)))
        self._constant_nodes = [each.pin.node for each in self._constants]
        self._moves = [
            (place, self._position(value)) for place, value in self._stores if value.kind != _CONSTANT
        ]
        self._refills = [
            (place, self._constants[at]) for place, (kind, at) in self._stores if kind == _CONSTANT
        ]

    def _gather(self, arguments: Sequence[Tensor]) -> tuple[list[Any], list[Any]] | None:
        """The cells, and the tensors whose `.grad` is used. None if aliasing or gradients have changed."""
        cells: list[Any] = [each._cell for each in arguments]
        graded = [arguments[own] if type(own) is int else own() for own, *_ in self._gradients]  # type: ignore[operator]
        for tensor, gradient in zip(graded, self._gradients, strict=True):
            if tensor is None or _state_of(tensor._grad) != gradient.before:
                return None
            if tensor._grad is not None:
                cells.append(tensor._grad._cell)
        if any(cells[place] is not cells[first] for place, first in enumerate(self._aliasing)):
            return None
        cells += map(call, self._makers)
        distinct = set(cells)
        if None in distinct or len(distinct) != self._cell_count:
            return None
        # The plan takes over the buffers of these, which the tape must not need.
        return None if any(map(call, map(_PIN, self._donated(cells)))) else (cells, graded)

    def replay(self, arguments: Sequence[Tensor]) -> tuple[Any] | None:
        """The result in a tuple, or None if this recording does not apply."""
        executor = self._graph.executor
        with executor.lock:
            executor.gpu.get_ready()
            gathered = self._gather(arguments)
            if gathered is None:
                return None
            if executor.traces:
                executor.claim([getattr(cell, "node", None) for cell in gathered[0]])
            executor.flush()
            with uninterrupted():
                return (self._run(arguments, *gathered),)

    def repeater(self, arguments: Sequence[Tensor]) -> Callable[[], None] | None:
        """A function that replays with no check and no look-up, for a call that gives no result.

        While it is in use, nothing else may write the tensors that the call writes, or keep their old values.
        It goes on with the present values of those that the call only reads.
        """
        graph, executor = self._graph, self._graph.executor
        with executor.lock:
            executor.flush()
            gathered = self._gather(arguments)
            if gathered is None or self._gradients or self._refills or None in self._others:
                return None
            cells = gathered[0]
            nodes = [*map(_NODE, self._old_cells(cells)), *self._constant_nodes]
            buffers = list(map(executor.buffer_of, self._input_nodes(nodes)))
        if any(value.kind != _OUTPUT for _, value in self._stores):
            return None
        slots = {value.number: slot for slot, value in enumerate(self._inputs) if value.kind == _OLD}
        # A write into a donated buffer leaves the same buffer in its node.
        moves = [
            (cells[place], value.number, slots.get(place))
            for place, value in self._stores
            if place not in self._donated_places
        ]

        def repeat() -> None:
            with executor.lock:
                executor.gpu.get_ready()
            with executor.lock, uninterrupted():
                graph.supply()
                outputs = graph.run_on(buffers)
                for cell, output, slot in moves:
                    cell.point_at(Node.holding(outputs[output], cell.node.dtype, cell.node.size))
                    if slot is not None:
                        buffers[slot] = outputs[output]

        return repeat

    def _run(self, arguments: Sequence[Tensor], cells: list[Any], graded: list[Any]) -> Any:
        executor = self._graph.executor
        self._graph.supply()
        nodes = [*map(_NODE, self._old_cells(cells)), *self._constant_nodes]
        nodes += self._graph.run(self._input_nodes(nodes))
        for place, at in self._moves:
            cell = cells[place]
            cell.node = node = nodes[at]
            node.owner = weakref.ref(cell)
            if cell.copies is not None:
                cell.expire_copies()
        for place, constant in self._refills:
            cells[place].point_at(constant.fresh())
            cells[place].expire_copies()
        for tensor, gradient in zip(graded, self._gradients, strict=True):
            if not gradient.is_untouched:
                tensor._grad = gradient.after and gradient.after.over(cells, executor)
        return self._results.make(arguments, cells, lambda value: nodes[self._position(value)], executor)


def _getter(positions: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """`itemgetter`, but it gives a sequence for any number of positions."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _state_of(grad: Tensor | None) -> Hashable:
    return grad is not None and (tensor_metadata(grad), grad._history is None, grad._cell.frozen)


def _gradient(
    tensor: Any, before: Tensor | None, after: Tensor | None, place_of: Callable[[Cell], int]
) -> _Gradient:
    if any(each is not None and history(each) for each in (before, after)):
        raise NotReplayable("uses a gradient that has a history")
    return _Gradient(
        tensor, _state_of(before), None if after is None else Handle.of(after, place_of), after is before
    )
