"""Notes all that a function can read from outside itself, by following the names that its code mentions.

It goes through globals, closures, attributes and containers, so it finds more than was read, but never less.
An opaque object, one whose state it cannot read, is a reason not to replay.
"""

from __future__ import annotations

import collections
import contextvars
import datetime
import decimal
import functools
import gc
import hashlib
import inspect
import operator
import random
import re
import sys
import threading
import types
import weakref
from array import array
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from .._api.export import defining_module
from .._core import TensorState
from .._graph.dtypes import dtype
from .._graph.layout import Layout
from .facts import MISSING, Facts, Place, reference, value_key
from .mentions import Mentions, Origin, bypasses_varying, constants_of, origin_of
from .watching import is_pure

_MOST_OBJECTS = 200_000
_MOST_ARRAY_BYTES = 4 << 20  # in all: arrays are hashed before each replay
_IMMUTABLE = (
    *(type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range, slice),
    *(np.number, np.bool_, np.dtype, np.ufunc, type(np.sum), re.Pattern, decimal.Decimal, datetime.timedelta),
    *(types.CodeType, types.GenericAlias, types.UnionType, types.WrapperDescriptorType, operator.itemgetter),
    *(types.MethodDescriptorType, types.ClassMethodDescriptorType, types.MemberDescriptorType),
    *(types.GetSetDescriptorType, type(collections.namedtuple("Pair", "a").a)),  # type: ignore[attr-defined]
    *(type(threading.Lock()), type(threading.RLock()), dtype, Layout),
)
_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
_VIEWS: tuple[Any, ...] = (type({}.keys()), type({}.values()))
# Objects in C that hold nothing but these attributes.
_HOLDERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    collections.defaultdict: ("default_factory",),
}
_CACHED = type(lru_cache(abs))
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)
_TRANSPARENT_TYPES = {
    object,
    dict,
    collections.OrderedDict,
    types.SimpleNamespace,
    *_SEQUENCES,
    *_HOLDERS,
    *_IMMUTABLE,
}
_OURS = (Origin.LIBRARY, Origin.CORE)
_TENSOR_STATE = ("_cell", "_layout", "_offset", "_history")
# With these, code can call a built-in where the profiling hook does not see it.
_CALLERS = {"map", "filter", "iter", "sorted", "starmap", "partial", "defaultdict", "reduce", "accumulate"}
_IS_HEAP_TYPE, _IS_IMMUTABLE_TYPE = 1 << 9, 1 << 8


class Survey:
    def __init__(self, mentions: Mentions, roots: Iterable[tuple[str, Any]]) -> None:
        self.facts = Facts()
        self.reached: dict[int, Any] = {}
        self.codes: set[int] = set()  # the ids of the reached functions' code objects
        self.opaque_name: str | None = None  # the name of an object whose state cannot be guarded
        self.bypasses_varying = mentions.bypasses_varying
        self._mentions = mentions
        self._names = {*mentions.attributes}
        self._globals = {name for _, names in mentions.globals.values() for name in names}
        self._array_bytes = 0
        self._reached_only: list[Any] = []  # count as reached, but are still visited if found again
        self._namespaces: list[tuple[Any, set[str]]] = []  # each with the names that were looked up in it
        # A signature knows an object by its id, which another may get once it has died.
        self._unvisited = [
            (self.facts.result(reference(each), Place(name)), name, True) for name, each in roots
        ]

        self._unvisited += [(sys.modules[name], name, True) for name in mentions.imports & sys.modules.keys()]
        for namespace, names in mentions.globals.values():
            is_users = origin_of(namespace.get("__name__")) is Origin.USER
            for name in names:
                if self._item(namespace, name, is_users) is MISSING:
                    self._item(vars(sys.modules["builtins"]), name, is_users)
        self._visit_all()
        self.reached |= {id(each): each for each in self._reached_only}
        self.facts.seal()

    def accounts_for(self, ran: Collection[types.CodeType]) -> bool:
        """Whether each function that ran was reached, or was made by one that ran."""
        inner = {id(each) for code in ran for each in constants_of(code.co_consts)}
        return all(id(code) in self.codes or id(code) in inner for code in ran)

    def _visit_all(self) -> None:
        while self._unvisited:
            while self._unvisited:
                self._visit(*self._unvisited.pop())
            # With `getattr` in use, a string found late may name an entry that was skipped earlier.
            for namespace, done in self._namespaces if self._mentions.is_reflective else ():
                for name in (self._names & namespace.keys()) - done:
                    done.add(name)
                    self._item(namespace, name, False)

    # Recording facts. `is_users` means that only the user's code reads the value, so a float there may vary.

    def _item(self, mapping: Any, key: str, is_users: bool) -> Any:
        place = Place(key, mapping, key) if is_users and type(mapping) is dict else Place(key)
        value = self.facts.item(mapping, key, place)
        self._unvisited.append((value, key, is_users))
        return value

    def _attribute(self, owner: Any, attribute: str, name: str) -> None:
        self._unvisited.append((self.facts.attribute(owner, attribute, Place(name)), name, False))

    def _contents(self, items: Collection[Any], places: Iterable[Place], name: str, is_users: bool) -> None:
        if len(items) > _MOST_OBJECTS:
            self.opaque_name = name
        else:
            found = self.facts.contents(items, places)
            self._unvisited += zip(found, repeat(name), repeat(is_users))

    # Objects, by kind

    def _visit(self, value: Any, name: str, is_users: bool) -> None:
        kind: Any = type(value)
        if kind is str and self._mentions.is_reflective:
            self._names.update(value.split("."))
        # This library's own code reaches NumPy and `type` too, but a number that enters it is pinned anyway.
        is_ours = not is_users and isinstance(value, type | types.ModuleType)
        self.bypasses_varying |= not is_ours and bypasses_varying(value)
        if value is MISSING or id(value) in self.reached or _is_immutable(kind):
            return
        self.reached[id(value)] = value
        if len(self.reached) > _MOST_OBJECTS:
            self.opaque_name = name
            self._unvisited.clear()
        elif issubclass(kind, TensorState):
            self._tensor(value, name)
        elif kind is types.FunctionType:
            self._function(value, name)
        elif issubclass(kind, type):
            self._class(value, name)
        elif issubclass(kind, types.ModuleType):
            self._namespace(vars(value), origin_of(value.__name__), name)
        elif not self._built_in(value, name):
            self._instance(value, name, is_users)

    def _tensor(self, tensor: Any, name: str) -> None:
        """Its values and its gradient are read afresh at each replay, so they are not guarded."""
        place = Place(name)
        cell, *_, edge = (self.facts.attribute(tensor, each, place) for each in _TENSOR_STATE)
        self.reached[id(cell)] = cell
        if edge is not None:
            entry = self.reached[id(edge[0])] = edge[0]
            for owner, table in ((entry, "hooks"), (tensor, "_after_accumulate")):
                if (hooks := self.facts.attribute(owner, table, place)) is not None:
                    self.facts.names(hooks, place)
        self._unvisited += [(tensor._base, name, False), (type(tensor), name, False)]
        own = vars(tensor)
        for key in [key for key in own if not hasattr(TensorState, key) and key != "_frozen_edge"]:
            if self._is_mentioned(key, own[key], Origin.USER):
                self._item(own, key, True)
        self.facts.names(own, place)

    def _function(self, function: Any, name: str) -> None:
        code, origin = function.__code__, origin_of(function.__globals__.get("__name__"))
        if id(code) in self._mentions.codes:
            self.codes.add(id(code))
            for attribute in ("__code__", "__defaults__", "__kwdefaults__"):
                self._attribute(function, attribute, name)
        elif origin is not Origin.CORE:  # which may wrap a user's function, as `no_grad()` does
            self._namespace(vars(function), origin, name)
            return
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if cell == types.CellType():
                self.facts.summary(partial(operator.eq, cell, types.CellType()), Place(variable))
            elif origin is Origin.CORE:
                self._unvisited.append((cell.cell_contents, name, False))
            elif id(cell) not in self.reached:
                self.reached[id(cell)] = cell
                is_users = origin is Origin.USER
                value = self.facts.attribute(
                    cell, "cell_contents", Place(variable, cell if is_users else None)
                )
                self._unvisited.append((value, variable, is_users))
        self._namespace(vars(function), origin, name)

    def _class(self, kind: type, name: str) -> None:
        if _is_in_c(kind):
            return
        self._unvisited += zip(kind.__bases__, repeat(name), repeat(False))
        self._unvisited.append((type(kind), name, False))
        self._namespace(vars(kind), origin_of(defining_module(kind)), name, is_class=True)

    def _namespace(self, namespace: Any, origin: Origin, name: str, is_class: bool = False) -> None:
        """Visits a module's, class's or function's `__dict__`. Special methods run without being named."""
        done = set()
        for key, value in list(namespace.items()):
            is_method = is_class and origin is not Origin.CORE and self._has_run(value)
            if is_method or (self._is_mentioned(key, value, origin) and not _is_bookkeeping(key, value)):
                done.add(key)
                self._item(namespace, key, origin is Origin.USER and not is_class)
        if origin is Origin.USER or (origin is Origin.LIBRARY and is_class):
            self.facts.names(namespace, Place(name))
        self._namespaces.append((namespace, done))

    def _has_run(self, member: Any) -> bool:
        """Whether a method has run. A decorated one is assumed to have."""
        function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        return type(function) is types.FunctionType and (
            id(function.__code__) in self._mentions.codes or function.__closure__ is not None
        )

    def _is_mentioned(self, key: Any, value: Any, origin: Origin) -> bool:
        mentions = self._mentions
        if key in self._names or (mentions.is_reflective and origin is Origin.USER):
            return True
        is_code = callable(value) or hasattr(type(value), "__get__")
        return is_code and (
            key in mentions.methods or (key in mentions.in_library and origin is not Origin.CORE)
        )

    def _built_in(self, value: Any, name: str) -> bool:
        """Guards the stateful C types that it knows, such as arrays and generators. False for any other."""
        place = Place(name)
        if isinstance(value, np.ndarray | bytearray | array):
            self._array_bytes += value.nbytes if isinstance(value, np.ndarray) else memoryview(value).nbytes
            is_plain = type(value) in (np.ndarray, bytearray, array) and not np.asarray(value).dtype.hasobject
            if self._array_bytes > _MOST_ARRAY_BYTES or not is_plain:
                self.opaque_name = name
            else:
                self.facts.summary(partial(_digest, value), place)
        elif isinstance(value, _GENERATORS) and not isinstance(value, random.SystemRandom):
            self.facts.summary(partial(_random_state, value), place)
        elif isinstance(value, types.BuiltinFunctionType):
            if not isinstance(value.__self__, types.ModuleType):
                self._unvisited.append((value.__self__, name, False))
            elif not is_pure(value) and not _CALLERS.isdisjoint(
                self._globals | self._names | self._mentions.methods
            ):
                self.opaque_name = name
        elif type(value).__name__ == "cython_function_or_method":
            if origin_of(value.__module__) is not Origin.SUPPORT:
                self.opaque_name = name
        elif isinstance(value, weakref.ref | contextvars.ContextVar):
            read: Callable[[], Any] = value if isinstance(value, weakref.ref) else partial(value.get, MISSING)
            self._unvisited.append((self.facts.result(read, place), name, False))
        elif type(value) is _CACHED:
            held = [each for each in gc.get_referents(value) if type(each).__name__ != "_lru_list_elem"]
            self.facts.summary(partial(_holds_just, value, held, {*map(id, held)}), place)
            self._unvisited += zip(held, repeat(name), repeat(False))
        else:
            return type(value).__name__ in ("_lru_list_elem", "_abc_data")
        return True

    def _instance(self, value: Any, name: str, is_users: bool) -> None:
        kind, place = type(value), Place(name)
        # Our own containers, such as a module's tables of hooks, have nothing but their items.
        is_plain = _is_in_c(kind) or (
            isinstance(value, dict | tuple) and origin_of(defining_module(kind)) in _OURS
        )
        if isinstance(value, dict | types.MappingProxyType):
            holder = value if is_users and isinstance(value, dict) and _is_in_c(kind) else None
            base: Any = next(
                (each for each in (collections.OrderedDict, dict) if isinstance(value, each)), kind
            )
            self.facts.length(value if is_plain else base.keys(value), place)
            self._contents(base.keys(value), repeat(place), name, False)
            self._contents(
                base.values(value), (Place(name, holder, key) for key in base.keys(value)), name, is_users
            )
        elif isinstance(value, _SEQUENCES + _VIEWS):
            self.facts.length(value, place)
            listed: Any = value if is_users and kind is list else None
            self._contents(value, (Place(name, listed, at) for at in range(len(value))), name, is_users)
        elif not all(base in _TRANSPARENT_TYPES or not _is_in_c(base) for base in kind.__mro__):
            self.opaque_name = name
            return
        for holding, attributes in _HOLDERS.items():
            for attribute in attributes if isinstance(value, holding) else ():
                self._attribute(value, attribute, name)
        if isinstance(value, partial) and inspect.isbuiltin(value.func) and not is_pure(value.func):
            self.opaque_name = name
        if not is_plain or kind is types.SimpleNamespace:
            self._attributes(value, name)

    def _attributes(self, value: Any, name: str) -> None:
        kind, mentions = type(value), self._mentions
        origins = {origin_of(defining_module(base)) for base in kind.__mro__}
        origin = origin_of(defining_module(kind)) if kind is not types.SimpleNamespace else Origin.USER
        self._attribute(value, "__class__", name)
        # State that a replay reads afresh needs only its summary guarded, unless the user's code names it.
        supplied = getattr(kind, "_supplied_state", None)
        summaries = supplied(value) if supplied else {}
        # A layer may compute the names of its own attributes, and a hook those of a module's weights.
        reads_any = any(defining_module(base) in mentions.reflective_modules for base in kind.__mro__)
        reads_tensors = Origin.LIBRARY in origins and bool(mentions.reflective_modules)

        def is_wanted(key: str, held: Any) -> bool:
            if key in summaries and key not in self._names:
                summary, others = summaries[key]
                self.facts.item(vars(value), key, Place(key))
                self.facts.summary(summary, Place(key))
                self._reached_only.append(held)
                self._unvisited += zip(others, repeat(key), repeat(False))
                return False
            if origin is Origin.CORE and callable(held):  # a user's function, as a kernel's derivative is
                return not isinstance(held, np.ufunc)
            if reads_any or (reads_tensors and isinstance(held, TensorState)):
                return True
            return self._is_mentioned(key, held, origin) or (
                Origin.LIBRARY in origins and key in mentions.in_library
            )

        if kind.__dictoffset__:
            own = self.facts.attribute(value, "__dict__", Place(name))
            self._reached_only.append(own)
            for key in self.facts.names(own, Place(name)):
                if is_wanted(key, own.get(key)):
                    is_ours = reads_any or (Origin.LIBRARY in origins and key in mentions.in_library)
                    self._item(own, key, not is_ours)
        for base in kind.__mro__:
            for key, member in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(member, types.MemberDescriptorType) and is_wanted(
                    key, getattr(value, key, None)
                ):
                    self._attribute(value, key, key)


@lru_cache(1024)
def _is_immutable(kind: type) -> bool:
    return issubclass(kind, _IMMUTABLE) and (_is_in_c(kind) or kind in _IMMUTABLE)


def _is_in_c(kind: type) -> bool:
    """A class statement makes a mutable type on the heap, whose `__new__` is Python's or is inherited."""
    if not kind.__flags__ & _IS_HEAP_TYPE or kind.__flags__ & _IS_IMMUTABLE_TYPE:
        return True
    return isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType) and not hasattr(
        kind, "_member_map_"
    )


def _is_bookkeeping(key: Any, value: Any) -> bool:
    """Python's own entries, such as `__builtins__` and `__loader__`, lead to everything."""
    return str(key).startswith("__") and value_key(value) is None and not inspect.isroutine(value)


def _digest(data: Any) -> Any:
    values = np.asarray(data)
    return values.shape, values.strides, values.dtype, hashlib.sha1(values.tobytes()).digest()


def _random_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        state = generator.get_state(legacy=False)
    else:
        bits = getattr(generator, "bit_generator", generator)
        state = {**bits.state, "children": getattr(bits.seed_seq, "n_children_spawned", 0)}
    return {key: _frozen(each) for key, each in state.items()}


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(each) for key, each in value.items()}
    return value.tobytes() if isinstance(value, np.ndarray) else value


def _holds_just(cached: Any, kept_alive: list[Any], ids: set[int]) -> bool:
    return {id(each) for each in gc.get_referents(cached) if type(each).__name__ != "_lru_list_elem"} == ids
