"""Replays the part of the tape that a compiled call leaves behind its results.

The entries are copied once, with numbers in place of their saved tensors. A replay gives its results a single
entry instead, which holds that call's saved values, and whose backward pass is recorded and replayed too.
Results that depend on other results get an entry of their own, so that hooks and `grad` still see those.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from .._core import Storage, supplied, wrap
from .._core.autograd.engine import run_backward
from .._core.autograd.tape import Edge, Entry, FunctionEntry, Gradients, PrimitiveEntry, released
from .._core.mode import MODE
from .._executors.interface import Executor
from .._graph.dtypes import dtype
from .._graph.layout import Layout
from .._graph.node import Cell, Node, Supplied
from .._support import pytree
from .._tensor import Tensor
from .outlines import tensor_metadata
from .reasons import NotReplayable

# Calls a function on tensors, by a replay where it can. The key covers all else that the function reads.
Replayer: TypeAlias = Callable[[Hashable, Callable[..., Any], Sequence[Tensor]], Any]


class _Link(NamedTuple):
    """An edge within a segment, by index. The segment's exits are numbered first, and then its entries."""

    entry: int
    result: int


class _Saved(NamedTuple):
    value: int  # an index into `Segment.values`
    layout: Layout
    offset: int
    dtype: dtype
    history: _Link | None


class _Number(NamedTuple):
    value: int  # an index into `Segment.numbers`


def _saved_leaves(entry: Entry) -> list[Any]:
    return pytree.flatten(entry._saved)[0] if type(entry) is PrimitiveEntry else []


def _is_released(entry: Entry) -> bool:
    return getattr(entry, "_saved", ()) is None


def _edges_from(entry: Entry) -> list[Edge]:
    """Includes the histories of its saved tensors, which second derivatives follow."""
    saved = (each._history for each in _saved_leaves(entry) if isinstance(each, Tensor))
    return [edge for edge in (*entry.edges, *saved) if edge is not None]


def _reach(roots: Sequence[Edge], stops: Callable[[Entry], bool]) -> tuple[list[Entry], list[Edge]]:
    """The entries reachable from `roots`, oldest first, and the edges at which `stops` ended the walk."""
    inside, exits = dict.fromkeys(entry for entry, _ in roots), dict[Edge, None]()
    unvisited = list(inside)
    while unvisited:
        for edge in _edges_from(unvisited.pop()):
            if edge[0] in inside:
                continue
            if stops(edge[0]):
                exits[edge] = None
            else:
                inside[edge[0]] = None
                unvisited.append(edge[0])
    return sorted(inside, key=attrgetter("sequence")), list(exits)


def split_into_levels(edges: Sequence[Edge], first_entry: int) -> list[list[Edge]]:
    """Groups the results' edges so that each group depends only on earlier groups."""
    roots = {entry for entry, _ in edges}
    levels: dict[Entry, int] = {}
    for root in sorted(roots, key=attrgetter("sequence")):
        _, exits = _reach([(root, 0)], lambda entry: entry in roots or entry.sequence < first_entry)
        levels[root] = 1 + max((levels.get(entry, -1) for entry, _ in exits), default=-1)
    distinct = list(dict.fromkeys(edges))
    return [[edge for edge in distinct if levels[edge[0]] == level] for level in sorted({*levels.values()})]


class Segment:
    """The entries between some of a call's results and its inputs, or its earlier results."""

    def __init__(
        self, roots: Sequence[Edge], is_exit: Callable[[Entry], bool], executor: Executor, replayer: Replayer
    ) -> None:
        entries, exits = _reach(roots, is_exit)
        self.exits: list[Any] = exits  # the recording replaces these three with where to find them again
        self.values: list[Any] = []  # the saved nodes
        self.numbers: list[Supplied] = []
        self._executor, self._replayer = executor, replayer
        self._current: Sequence[Any] = ()  # the numbers of the backward pass that is running

        self._links = {edge: _Link(at, 0) for at, edge in enumerate(exits)}
        for at, entry in enumerate(entries, len(exits)):
            self._links.update({(entry, result): _Link(at, result) for result in range(entry.results)})
        self._roots = [self._links[edge] for edge in roots]
        self._nodes: dict[Node, int] = {}
        live = set(_reach([edge for edge in roots if not _is_released(edge[0])], _is_released)[0])
        self._entries = [self._copied(entry, entry in live) for entry in entries]
        self.values = list(self._nodes)
        self.structure = [(entry.name(), entry.edges) for entry in self._entries], self._roots
        del self._links, self._nodes

    def _copied(self, entry: Entry, is_live: bool) -> Entry:
        edges: Any = [edge and self._links[edge] for edge in entry.edges]
        is_watched = entry.hooks or any(each() is not None for each in (entry.retained or {}).values())
        if not is_live:  # no gradient can get past the entries that `backward` has released
            return FunctionEntry(entry.name(), edges, _refuse, entry.results)
        if is_watched or type(entry) not in (Entry, PrimitiveEntry, FunctionEntry):
            raise NotReplayable(f"returns a tensor whose backward pass runs Python, in {entry.name()}")
        made = copy.copy(entry)
        made.edges, made.retained = edges, None
        if isinstance(made, PrimitiveEntry) and isinstance(entry, PrimitiveEntry):
            made._saved = pytree.mapped(self._numbered, entry._saved)
            # A replay changes a supplied scalar, and the traced call's own tape must keep this one's value.
            entry._saved = pytree.mapped(
                lambda each: each.value if type(each) is Supplied else each, entry._saved
            )
        return made

    def _numbered(self, saved: Any) -> Any:
        if type(saved) is Supplied:
            self.numbers.append(saved)
            return _Leaf(_Number(len(self.numbers) - 1))
        if not isinstance(saved, Tensor):
            return saved
        value = self._nodes.setdefault(saved._cell.node, len(self._nodes))
        history = saved._history and self._links[saved._history]
        return _Leaf(_Saved(value, saved._layout, saved._offset, saved.dtype, history))

    @property
    def results(self) -> int:
        return len(self._roots)

    def backward(self, entry: CompiledEntry, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        if entry.saved is None:
            raise released()
        cells, numbers = entry.saved
        mode, executor = MODE.get(), self._executor
        if mode.grad_enabled or mode.level is not None or mode.trace is not None:
            return self._run(cells, numbers, entry.edges, grads, wanted)
        present = [each.detach() for each in grads if each is not None]
        storages = [Storage(cell, cell.node.dtype, executor).flat() for cell in cells]

        def run(*tensors: Tensor) -> Gradients:
            given = iter(tensors[len(cells) :])
            scalars = [supplied(lambda at=at: self._current[at]) for at in range(len(numbers))]  # type: ignore[misc]
            own = [None if each is None else next(given) for each in grads]
            return self._run([each._cell for each in tensors[: len(cells)]], scalars, (), own, wanted)

        key = id(self), tuple(wanted), *map(tensor_metadata, grads)  # a call's segments share their replayer
        with executor.lock:
            self._current = numbers
            return self._replayer(key, run, [*storages, *present])

    def _run(
        self,
        cells: Sequence[Cell],
        numbers: Sequence[Any],
        exits: Sequence[Any],
        grads: Gradients,
        wanted: Sequence[bool],
    ) -> Gradients:
        """Rebuilds the entries, and backpropagates through them as far as the exits."""
        ends = [FunctionEntry("Identity", exits[at : at + 1], lambda g: (g,)) for at in range(len(wanted))]
        entries: list[Entry] = [*ends]

        def edge_of(link: Any) -> Edge | None:
            return link and (entries[link.entry], link.result)

        def restored(leaf: Any) -> Any:
            saved = leaf.content if type(leaf) is _Leaf else leaf
            if type(saved) is _Number:
                return numbers[saved.value]
            if type(saved) is not _Saved:
                return saved
            tensor = wrap(cells[saved.value], saved.layout, saved.offset, saved.dtype, self._executor)
            tensor._history = edge_of(saved.history)
            return tensor

        for original in self._entries:
            entry = copy.copy(original)
            Entry.__init__(entry, [edge_of(link) for link in original.edges], original.results)
            if isinstance(entry, PrimitiveEntry):
                entry._saved = pytree.mapped(restored, entry._saved)
            entries.append(entry)
        seeds: Any = [(edge_of(link), g) for link, g in zip(self._roots, grads, strict=True) if g is not None]
        targets = {(end, 0) for end, want in zip(ends, wanted, strict=True) if want}
        found = run_backward(seeds, targets, False, True, MODE.get().grad_enabled)
        return [found.get((end, 0)) for end in ends]


class _Leaf:
    """Stops `pytree` from flattening a named tuple."""

    def __init__(self, content: _Saved | _Number) -> None:
        self.content = content


def _refuse(*grads: Tensor | None) -> Gradients:
    raise released()


class CompiledEntry(Entry):
    __slots__ = ("_segment", "saved")

    def __init__(self, segment: Segment, edges: Sequence[Edge | None], cells: list[Cell]) -> None:
        super().__init__(edges, segment.results)
        self._segment = segment
        self.saved: tuple[list[Cell], list[Any]] | None = cells, [each.value for each in segment.numbers]

    def name(self) -> str:
        return "CompiledFunctionBackward"

    def backward(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        return self._segment.backward(self, grads, wanted)

    def release(self) -> None:
        if self.saved and self.saved[0]:
            self.saved = None
