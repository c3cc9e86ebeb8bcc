"""What stood where when a call began, in a form that is quick to check.

A model has thousands of such facts, so they are kept in columns, and compared by loops that run in C.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain, compress, repeat
from operator import call, getitem, ne
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from .._graph.device import device
from .._graph.host import Array

MISSING = object()
_BY_VALUE = (type(None), type(...), bool, int, float, complex, str, bytes, range, np.number, np.bool_, device)
_CONTAINERS = (dict, list, set, tuple, frozenset)


def value_key(value: Any) -> tuple[Any, Any] | None:
    """Equal only for values that no code can tell apart. None for one that is known by its identity."""
    kind = type(value)
    if kind in _BY_VALUE or isinstance(value, np.number | np.bool_):
        return kind, value if kind in (int, str, bytes) else repr(value)  # which tells -0.0, and NaN
    if kind is slice:
        value = value.start, value.stop, value.step
    elif not isinstance(value, tuple) or hasattr(value, "__dict__"):
        return None
    keys = tuple(map(value_key, value))
    return None if None in keys else (kind, keys)


class Place(NamedTuple):
    name: str  # by which the code knows it, or the container that it is in
    holder: dict[Any, Any] | list[Any] | CellType | None = None  # given only where a float may be replaced
    key: Any = None

    @property
    def identity(self) -> Hashable:
        return id(self.holder), self.key

    def get(self) -> Any:
        holder: Any = self.holder
        try:
            return holder.cell_contents if type(holder) is CellType else holder[self.key]
        except (LookupError, ValueError):
            return MISSING

    def set(self, value: Any) -> None:
        holder: Any = self.holder
        if type(holder) is CellType:
            holder.cell_contents = value
        else:
            holder[self.key] = value


class _Column:
    """Facts that one kind of read checks: what to read each from, and what was found."""

    def __init__(self) -> None:
        self.sources: list[Any] = []
        self.keys: list[Any] = []
        self.found: list[Any] = []
        self.places: list[Place] = []

    def add(self, source: Any, key: Any, found: Any, place: Place) -> Any:
        self.sources.append(source)
        self.keys.append(key)
        self.found.append(found)
        self.places.append(place)
        return found


class _Columns:
    def __init__(self) -> None:
        # Compared by identity.
        self.items, self.attributes, self.results, self.contents = (_Column() for _ in range(4))
        self.containers: list[Collection[Any]] = []  # whose items, end to end, are the contents
        # Compared by equality.
        self.empty, self.lengths, self.names, self.summaries = (_Column() for _ in range(4))

    @property
    def by_identity(self) -> tuple[_Column, ...]:
        return self.items, self.attributes, self.results, self.contents

    def read(self, count: int) -> Array:
        items, attributes = self.items, self.attributes
        values = chain(
            map(getitem, items.sources, items.keys),
            map(getattr, map(call, attributes.sources), attributes.keys, repeat(MISSING)),
            map(call, self.results.sources),
            chain.from_iterable(self.containers),
        )
        return np.fromiter(values, object, count)

    def first_unequal(self) -> Place | None:
        if any(self.empty.sources):
            return next(compress(self.empty.places, self.empty.sources))
        for column, read in ((self.lengths, len), (self.names, tuple), (self.summaries, call)):
            now = list(map(read, column.sources))
            if now != column.found:
                return next(compress(column.places, map(ne, now, column.found)))
        return None


class Facts:
    """Each method notes a fact, and gives what it found. `seal` ends that."""

    def __init__(self) -> None:
        self._columns: _Columns | None = _Columns()
        self._noted = self._columns
        self._found: list[Any] = []
        self._addresses = b""  # of the objects that were found, as an array of them holds them
        self.places: list[Place] = []

    def item(self, mapping: Any, key: Any, place: Place) -> Any:
        if key not in mapping:
            return self.result(partial(mapping.get, key, MISSING), place)
        return self._noted.items.add(mapping, key, mapping[key], place)

    def attribute(self, owner: Any, name: str, place: Place) -> Any:
        return self._noted.attributes.add(reference(owner), name, getattr(owner, name, MISSING), place)

    def result(self, function: Callable[[], Any], place: Place) -> Any:
        return self._noted.results.add(function, None, function(), place)

    def length(self, container: Collection[Any], place: Place) -> None:
        (self._noted.lengths if len(container) else self._noted.empty).add(
            container, None, len(container), place
        )

    def contents(self, container: Collection[Any], places: Iterable[Place]) -> list[Any]:
        """Of a container whose length has been noted."""
        noted, items = self._noted, list(container)
        if items:
            noted.containers.append(container)
            noted.contents.found += items
            noted.contents.places += (place for place, _ in zip(places, items, strict=False))
        return items

    def names(self, mapping: Any, place: Place) -> tuple[Any, ...]:
        return self._noted.names.add(mapping, None, tuple(mapping), place)

    def summary(self, function: Callable[[], Any], place: Place) -> None:
        self._noted.summaries.add(function, None, function(), place)

    def seal(self) -> None:
        for column in self._noted.by_identity:
            self._found += column.found
            self.places += column.places
            column.found.clear()
        self._addresses = np.fromiter(self._found, object, len(self._found)).tobytes()
        del self._noted

    def floats(self) -> dict[int, Place]:
        """Those that another could stand in for, by their numbers among the facts."""
        pairs = enumerate(zip(self._found, self.places, strict=True))
        return {
            at: place for at, (found, place) in pairs if type(found) is float and place.holder is not None
        }

    def is_within(self, reached: Collection[int]) -> bool:
        """Whether all the lists and dicts that it holds are among those objects."""
        held = (each for each in self._found if isinstance(each, dict | list))
        return self._columns is not None and all(id(each) in reached for each in held)

    def weaken(self) -> None:
        """From now on keeps no object alive, and fails for good as soon as one of them dies."""
        on_death = partial(_forget, weakref.ref(self))
        for at, found in enumerate(self._found):
            if not isinstance(found, _CONTAINERS):
                with suppress(TypeError):
                    self._found[at] = weakref.ref(found, on_death)

    def changes(self, free: Collection[int] = ()) -> list[Place]:
        """What is no longer as it was. The `free` facts may hold any float."""
        columns, found, places = self._columns, self._found, self.places
        if columns is None:
            return [Place("")]
        try:
            if unequal := columns.first_unequal():
                return [unequal]
            now = columns.read(len(found))
        except (LookupError, ValueError, RuntimeError):  # a name was deleted, or another thread is at work
            return [Place("")]
        addresses = now.tobytes()
        if addresses == self._addresses:
            return []
        moved = np.frombuffer(addresses, np.uintp) != np.frombuffer(self._addresses, np.uintp)
        return [
            places[at]
            for at in np.flatnonzero(moved).tolist()
            if not (type(now[at]) is float and at in free) and not _is_same_value(now[at], found[at])
        ]


def _is_same_value(first: Any, second: Any) -> bool:
    key = value_key(first)
    return key is not None and key == value_key(second)


def reference(owner: Any) -> Callable[[], Any]:
    """A weak one, if the object allows that."""
    try:
        return weakref.ref(owner)
    except TypeError:
        return repeat(owner).__next__


def _forget(to_facts: weakref.ref[Facts], _: object) -> None:
    if (facts := to_facts()) is not None:
        facts._columns, facts._found, facts.places = None, [], []
