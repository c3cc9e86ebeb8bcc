"""Describes what a call returned, so that a replay can rebuild it: tensors, views and histories."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from .._core import wrap
from .._core.autograd.tape import Edge, Entry, history
from .._core.trace import Trace
from .._core.varying import Varying
from .._executors.interface import Executor
from .._graph.dtypes import dtype
from .._graph.layout import Layout
from .._graph.node import Cell, Node
from .._support import pytree
from .._tensor import Tensor
from .facts import value_key
from .reasons import NotReplayable
from .tapes import CompiledEntry, Replayer, Segment, split_into_levels


class Handle(NamedTuple):
    """A tensor to be made again, over the cell at `place`."""

    place: int
    layout: Layout
    offset: int
    dtype: dtype

    @classmethod
    def of(cls, tensor: Tensor, place_of: Callable[[Cell], int]) -> Handle:
        return cls(place_of(tensor._cell), tensor._layout, tensor._offset, tensor.dtype)

    def over(self, cells: Sequence[Cell], executor: Executor) -> Tensor:
        return wrap(cells[self.place], self.layout, self.offset, self.dtype, executor)


class _Argument(NamedTuple):
    """A tensor that was passed, or its history."""

    position: int


class _Made(NamedTuple):
    """One of the new tensors."""

    number: int


class _SegmentOutput(NamedTuple):
    """An edge that a segment of the tape ends in."""

    segment: int
    result: int


class _New(NamedTuple):
    handle: Handle
    base: Any  # what it is a view of
    history: Any


class Results:
    """`outside` has the objects, by id, that the call could reach without making them."""

    def __init__(
        self,
        result: Any,
        arguments: Sequence[Tensor],
        outside: Mapping[int, Any],
        trace: Trace,
        place_of: Callable[[Cell], int],
        replayer: Replayer,
    ) -> None:
        positions = {id(each): _Argument(at) for at, each in reversed(list(enumerate(arguments)))}
        leaves, self._tree = pytree.flatten(result, lambda each: id(each) in outside)
        new = {id(each): each for each in leaves if isinstance(each, Tensor)}
        new = {key: each for key, each in new.items() if key not in positions and key not in outside}
        # A base matters if a write to one view could reach another.
        bases = [each._base for each in new.values() if each._base is not None]
        counts = Counter(map(id, bases))
        new |= {id(each): each for each in bases if counts[id(each)] > 1}
        new = {key: each for key, each in new.items() if key not in positions and key not in outside}
        known: dict[int, Any] = positions | {key: _Made(at) for at, key in enumerate(new)}

        def source(value: Any) -> Any:
            if id(value) in known:
                return known[id(value)]
            if isinstance(value, Tensor):
                return weakref.ref(value) if id(value) in outside else None
            if id(value) in outside or value_key(value) is not None or isinstance(value, dtype):
                return _Kept(value)
            if type(value) is Varying:
                return _Kept(value.pin())
            raise NotReplayable(f"returns a new {type(value).__name__}")

        self._leaves = list(map(source, leaves))
        edges = [history(each) for each in new.values()]
        link = self._split_tape([each for each in edges if each], arguments, trace, replayer)
        self._new = [
            _New(
                Handle.of(each, place_of), each._base is not None and source(each._base), edge and link(edge)
            )
            for each, edge in zip(new.values(), edges, strict=True)
        ]
        for each in new.values():
            if each._cell.frozen:
                raise NotReplayable("returns a read-only copy, such as the `real` of a complex tensor")
            has_more = vars(each).keys() - {"_base_seen"}
            if type(each) is not Tensor or has_more or each._executor is not trace.executor or each._level:
                raise NotReplayable("returns a tensor with attributes of its own, or from another device")

    def _split_tape(
        self, edges: list[Edge], arguments: Sequence[Tensor], trace: Trace, replayer: Replayer
    ) -> Callable[[Edge], Any]:
        """Splits the call's tape into segments. Returns a function that says where a replay finds an edge."""
        links: dict[Any, Any] = {
            history(each): _Argument(at) for at, each in reversed(list(enumerate(arguments)))
        }
        own = [edge for edge in edges if edge[0].sequence >= trace.first_entry]
        earlier: set[Entry] = set()

        def link(edge: Edge) -> Any:
            if edge[0].sequence >= trace.first_entry and edge not in links:
                raise NotReplayable("returns only some results of an operation that has several")
            return links.get(edge) or _Kept(edge)

        if any(not entry.edges for entry, _ in own):
            raise NotReplayable("returns a new leaf that requires grad")
        self.segments: list[Segment] = []
        for roots in split_into_levels(own, trace.first_entry):
            segment = Segment(
                roots,
                lambda entry: entry.sequence < trace.first_entry or entry in earlier,
                trace.executor,
                replayer,
            )
            segment.exits = list(map(link, segment.exits))
            links |= {edge: _SegmentOutput(len(self.segments), at) for at, edge in enumerate(roots)}
            earlier.update(entry for entry, _ in roots)
            self.segments.append(segment)
        return link

    @property
    def identity(self) -> Hashable:
        tapes = [(each.structure, each.exits, each.values) for each in self.segments]
        leaves = [id(each()) if type(each) is weakref.ref else each for each in self._leaves]
        new = [
            each._replace(base=id(each.base())) if type(each.base) is weakref.ref else each
            for each in self._new
        ]
        return self._tree, leaves, new, tapes  # type: ignore[return-value]

    def aliases(self, argument: int, place: int) -> bool:
        """Whether a result is that argument, or a view of its cell, which is at `place`."""
        return any(type(each) is _Argument and each.position == argument for each in self._leaves) or any(
            each.handle.place == place for each in self._new
        )

    def make(
        self,
        arguments: Sequence[Tensor],
        cells: Sequence[Cell],
        node_at: Callable[[Any], Node],
        executor: Executor,
    ) -> Any:
        entries: list[Entry] = []
        tensors = [each.handle.over(cells, executor) for each in self._new]

        def edge_at(link: Any) -> Any:
            if type(link) is _Argument:
                return history(arguments[link.position])
            return (entries[link.segment], link.result) if type(link) is _SegmentOutput else link.value

        def value_at(source: Any) -> Any:
            if type(source) is _Made:
                return tensors[source.number]
            if type(source) is _Argument:
                return arguments[source.position]
            return source.value if type(source) is _Kept else source()

        for segment in self.segments:
            saved = [node_at(each).pinned() for each in segment.values]
            entries.append(CompiledEntry(segment, list(map(edge_at, segment.exits)), saved))
        for tensor, each in zip(tensors, self._new, strict=True):
            tensor._history = each.history and edge_at(each.history)
        for tensor, each in zip(tensors, self._new, strict=True):
            if each.base:
                tensor._base = value_at(each.base)
                tensor._base_seen = tensor._base._history
        return pytree.unflatten(map(value_at, self._leaves), self._tree)


class _Kept:
    """The very same value or edge at each replay."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Kept):
            return False
        key = value_key(self.value)
        return self.value is other.value or (key is not None and key == value_key(other.value))
