"""Watches a call through Python's profiling hook: which code runs, and which built-ins it calls."""

from __future__ import annotations

import builtins
import collections
import contextvars
import re
import sys
import threading
import types
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import numpy as np

from .._api import overrides
from .._core.varying import DOORS, Varying, VaryingNumbers
from .._graph.node import Supplied
from .._support import pytree
from .mentions import Mentions, Origin, origin_of

# A built-in is pure if it reads and changes only what it is given, which a survey has seen.
_PURE_MODULES = {"builtins", "math", "cmath", "numpy", "itertools", "_operator", "_functools", "_collections"}
_PURE_MODULES |= {"_abc", "_bisect", "_heapq", "_struct", "_typing", "_weakref"}
_IMPURE_NAMES = {"print", "input", "open", "breakpoint", "eval", "exec", "globals", "locals", "__import__"}
_IMPURE_NAMES |= {"fromfile", "tofile", "dump", "_load_from_filelike"}
_PURE_OWNERS: tuple[type, ...] = (
    *(str, bytes, bytearray, int, float, complex, tuple, list, dict, set, frozenset, range, slice),
    *(collections.deque, types.MappingProxyType, types.GeneratorType, type({}.keys()), type({}.items())),
    *(np.ndarray, np.generic, np.ufunc, re.Pattern, re.Match, BaseException),
    *(type(threading.Lock()), type(threading.RLock())),
)
# These pass a number on, or reach its value only through its methods, which a `Varying` overrides.
_SAFE_FOR_NUMBERS = {"isinstance", "len", "min", "max", "abs", "getattr", "hasattr", "next", "iter"}
_SAFE_FOR_NUMBERS |= {"get", "items", "keys", "values", "append", "pop"}
_SUPPLYING = Supplied.__init__.__code__

# The kinds of frame: the user's code, the library's, a library wrapper that only forwards its arguments,
# and a callback that a replay runs again.
_USER, _LIBRARY, _WRAPPER, _REPLAYED = range(4)
_WRAPPER_NAMES = ("Module.__call__", "CompiledModule.forward", "Compiled.__call__", "_GradMode.__call__.")


def is_pure(function: Any) -> bool:
    owner, name = getattr(function, "__self__", None), function.__name__
    if name in _IMPURE_NAMES:
        return False
    if owner is None or isinstance(owner, types.ModuleType):
        module = getattr(owner, "__name__", None) or function.__module__ or builtins.__name__
        return module.partition(".")[0] in _PURE_MODULES and ".random" not in module
    if isinstance(owner, contextvars.ContextVar):
        return bool(name == "get")
    if isinstance(owner, type):  # but not `datetime.now`
        return issubclass(owner, _PURE_OWNERS) or hasattr(type, name)
    return isinstance(owner, _PURE_OWNERS) or hasattr(object, name)


def can_watch() -> bool:
    """A profiler written in C cannot be handed its events, nor put back."""
    profiler = sys.getprofile()
    return profiler is None or callable(profiler)


class Watch:
    def __init__(self, mentions: Mentions, numbers: VaryingNumbers) -> None:
        self.ran: dict[int, CodeType] = {}  # the user's own code, by id
        self.eager_reason: str | None = None  # completes the warning "f runs eagerly, because it ..."
        self._mentions = mentions
        self._numbers = numbers if numbers.sources else None
        self._origins: dict[int, Origin] = {}  # by the id of a module's globals
        self._stack = [_USER]
        self._profiler: Any = None

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._profiler, hook = sys.getprofile(), self._on_event
        try:
            sys.setprofile(hook)
            return function(*args, **kwargs)
        finally:
            if sys.getprofile() is hook:
                sys.setprofile(self._profiler)
            else:
                self.eager_reason = "changes Python's profiler"

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._profiler is not None:
            self._profiler(frame, event, argument)
        stack = self._stack
        if event == "call":
            stack.append(_REPLAYED if stack[-1] == _REPLAYED else self._enter(frame, stack[-1]))
        elif event == "return" and len(stack) > 1:  # in a browser, another task may end meanwhile
            if stack.pop() == _USER and self._numbers and stack[-1] == _LIBRARY:
                _pin_all_in(argument)
        elif event == "c_call" and stack[-1] == _USER and frame.f_code is not Watch.call.__code__:
            if self._numbers and argument.__name__ not in _SAFE_FOR_NUMBERS:
                self._numbers.pin_all()
            if not is_pure(argument) and self.eager_reason is None:
                self.eager_reason = f"calls {argument.__qualname__}{where(frame)}"

    def _enter(self, frame: FrameType, caller: int) -> int:
        code, namespace, mentions = frame.f_code, frame.f_globals, self._mentions
        origin = self._origins.get(id(namespace))
        if origin is None:
            origin = self._origins[id(namespace)] = origin_of(namespace.get("__name__"))
        if origin is Origin.USER or (origin is Origin.SUPPORT and caller == _USER):
            if (id(code), id(namespace)) not in mentions.users:
                mentions.add_user(code, namespace)
            if origin is Origin.USER:
                self.ran[id(code)] = code
            return _USER
        if code is _SUPPLYING:  # a replay calls a supplied scalar's function again
            return _REPLAYED
        if origin is Origin.LIBRARY and id(code) not in mentions.codes:
            mentions.add_library(code, namespace)
        if self._numbers and caller != _LIBRARY:
            if code.co_qualname.startswith(_WRAPPER_NAMES) or code.co_filename == overrides.__file__:
                return _WRAPPER
            if code not in DOORS and namespace["__name__"] != Varying.__module__:
                _pin_all_in(list(frame.f_locals.values()))
        return _LIBRARY


def _pin_all_in(value: Any) -> None:
    """Specializes on the varying floats in `value`, which library code may read past their overrides."""
    for leaf in pytree.flatten(value)[0]:
        if type(leaf) is Varying:
            leaf.pin()


def where(frame: FrameType | None) -> str:
    """The innermost line of the user's own code, as " at file:line", or "" if there is none."""
    while frame is not None and origin_of(frame.f_globals.get("__name__")) is not Origin.USER:
        frame = frame.f_back
    return "" if frame is None else f" at {frame.f_code.co_filename}:{frame.f_lineno}"
