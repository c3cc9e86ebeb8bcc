"""The conditions of a guard. A fact says that an attribute, item or length has the value that it had.

A model has thousands of such facts, so they are kept in columns, and compared by loops that run in C.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from functools import lru_cache, partial, reduce
from itertools import chain, compress, repeat
from operator import attrgetter, call, iadd, itemgetter, ne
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
    """Where a fact's value is stored."""

    name: str  # for messages: the code's name for it, or for its container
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
    """Facts that one kind of read checks: what to read them from, and what was found."""

    def __init__(self) -> None:
        self.sources: list[Any] = []
        self.found: list[Any] = []
        self.places: list[Place] = []

    def add(self, source: Any, found: Any, place: Place) -> Any:
        self.sources.append(source)
        self.found.append(found)
        self.places.append(place)
        return found

    def first_unequal(self, read: Callable[[Any], Any]) -> Place | None:
        now = list(map(read, self.sources))
        return None if now == self.found else next(compress(self.places, map(ne, now, self.found)))


class _KeyedColumn(_Column):
    """Items or attributes. One getter reads all those of one source, which is far quicker than one each."""

    def __init__(self, getter: Callable[..., Callable[[Any], tuple[Any, ...]]]) -> None:
        super().__init__()
        self.getters: list[Callable[[Any], tuple[Any, ...]]] = []
        self._getter = lru_cache(None)(getter)
        self._groups: dict[int, tuple[Any, list[tuple[Any, Any, Place]]]] = {}

    def add_keyed(self, owner: Any, key: Any, found: Any, place: Place) -> Any:
        self._groups.setdefault(id(owner), (owner, []))[1].append((key, found, place))
        return found

    def seal(self, source_of: Callable[[Any], Any]) -> None:
        for owner, facts in self._groups.values():
            # A getter of a single key would not give a tuple.
            keys, found, places = zip(*(facts if len(facts) > 1 else facts * 2), strict=True)
            self.sources.append(source_of(owner))
            self.getters.append(self._getter(*keys))
            self.found += found
            self.places += places
        self._groups.clear()


class _Columns:
    def __init__(self) -> None:
        # Compared by identity.
        self.items, self.attributes = _KeyedColumn(itemgetter), _KeyedColumn(attrgetter)
        self.results, self.contents = _Column(), _Column()  # the contents of the sources, end to end
        # Compared by equality.
        self.empty, self.lengths, self.names, self.summaries = (_Column() for _ in range(4))
        self.all_names: list[Any] = []  # end to end; the lengths say where each mapping's names stop

    @property
    def by_identity(self) -> tuple[_Column, ...]:
        return self.items, self.attributes, self.contents, self.results

    def read(self, count: int) -> Array:
        items, attributes = self.items, self.attributes
        groups = chain(
            map(call, items.getters, items.sources),
            map(call, attributes.getters, map(call, attributes.sources)),
            self.contents.sources,
            [map(call, self.results.sources)],
        )
        return np.fromiter(reduce(iadd, groups, []), object, count)

    def first_unequal(self) -> Place | None:
        if any(self.empty.sources):
            return next(compress(self.empty.places, self.empty.sources))
        if list(chain.from_iterable(self.names.sources)) != self.all_names:
            return self.names.first_unequal(list) or Place("")
        return self.lengths.first_unequal(len) or self.summaries.first_unequal(call)


class Facts:
    """Until `seal`, each method records a fact and returns the value that it read."""

    def __init__(self) -> None:
        self._columns: _Columns | None = _Columns()
        self._noted = self._columns
        self._found: list[Any] = []
        self._addresses = b""  # of the objects that were found, as an array of them holds them
        self.places: list[Place] = []

    def item(self, mapping: Any, key: Any, place: Place) -> Any:
        if key not in mapping:
            return self.result(partial(mapping.get, key, MISSING), place)
        return self._noted.items.add_keyed(mapping, key, mapping[key], place)

    def attribute(self, owner: Any, name: str, place: Place) -> Any:
        found = getattr(owner, name, MISSING)
        if found is MISSING:
            return self.result(partial(_attribute_of, reference(owner), name), place)
        return self._noted.attributes.add_keyed(owner, name, found, place)

    def result(self, function: Callable[[], Any], place: Place) -> Any:
        return self._noted.results.add(function, function(), place)

    def length(self, container: Collection[Any], place: Place) -> None:
        (self._noted.lengths if len(container) else self._noted.empty).add(container, len(container), place)

    def contents(self, container: Collection[Any], places: Iterable[Place]) -> list[Any]:
        """Records a container's items. Its `length` must be recorded too."""
        column, items = self._noted.contents, list(container)
        if items:
            column.sources.append(container)
            column.found += items
            column.places += (place for place, _ in zip(places, items, strict=False))
        return items

    def names(self, mapping: Any, place: Place) -> list[Any]:
        names = list(mapping)
        self.length(mapping, place)
        if names:
            self._noted.names.add(mapping, names, place)
            self._noted.all_names += names
        return names

    def summary(self, function: Callable[[], Any], place: Place) -> None:
        self._noted.summaries.add(function, function(), place)

    def seal(self) -> None:
        self._noted.items.seal(lambda mapping: mapping)
        self._noted.attributes.seal(reference)
        for column in self._noted.by_identity:
            self._found += column.found
            self.places += column.places
            column.found.clear()
        self._addresses = np.fromiter(self._found, object, len(self._found)).tobytes()
        del self._noted

    def floats(self) -> dict[int, Place]:
        """The floats that a `Varying` could replace, by fact index."""
        pairs = enumerate(zip(self._found, self.places, strict=True))
        return {
            at: place for at, (found, place) in pairs if type(found) is float and place.holder is not None
        }

    def is_within(self, reached: Collection[int]) -> bool:
        """Whether `reached` has the ids of all the lists and dicts that these facts keep alive."""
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
        """The places whose values have changed. The facts at the indices `free` may hold any float."""
        columns, found, places = self._columns, self._found, self.places
        if columns is None:
            return [Place("")]
        try:
            if unequal := columns.first_unequal():
                return [unequal]
            now = columns.read(len(found))
        except (LookupError, AttributeError, ValueError, RuntimeError):  # deleted, or in use by a thread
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


def _attribute_of(owner: Callable[[], Any], name: str) -> Any:
    return getattr(owner(), name, MISSING)


def reference(owner: Any) -> Callable[[], Any]:
    """A weak reference if the object allows one, and otherwise a strong one."""
    try:
        return weakref.ref(owner)
    except TypeError:
        return repeat(owner).__next__


def _forget(to_facts: weakref.ref[Facts], _: object) -> None:
    if (facts := to_facts()) is not None:
        facts._columns, facts._found, facts.places = None, [], []
