"""Replaces attributes of PyTorch. Patches are declared first, so that a missing target changes nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any, TypeVar

from ._torch_internals import hide_from_compiler, script_as

_Function = TypeVar("_Function", bound=Callable[..., Any])
BUILTINS: dict[Any, Any] = {}  # the replacement of each


class _Builtin:
    """Passes for the built-in function that it replaces, which PyTorch and libraries keep in tables."""

    __call__: Callable[..., Any]

    def __init__(self, original: Callable[..., Any]) -> None:
        self._original = original
        self.__doc__, self.__module__ = original.__doc__, original.__module__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return BuiltinFunctionType

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other == self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce_ex__(self, protocol: object) -> Any:
        return self._original.__reduce__()


def _replacement(owner: Any, name: str, function: Callable[..., Any]) -> Any:
    """`function` gets the original before its other arguments."""
    hide_from_compiler(function, callees_too=False)
    original = getattr(owner, name)
    if isinstance(original, BuiltinFunctionType) and not isinstance(owner, type):
        call = staticmethod(functools.partial(function, original))
        BUILTINS[original] = type(original.__name__, (_Builtin,), {"__call__": call})(original)
        return BUILTINS[original]

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(original, *args, **kwargs)

    hide_from_compiler(wrapper, callees_too=False)
    return wrapper


class Patches:
    def __init__(self) -> None:
        self._pending: list[tuple[Any, str, Any]] = []

    def set(self, owner: Any, name: str, value: Any) -> None:
        self._pending.append((owner, name, value))

    def wrap(self, owner: Any, names: str) -> Callable[[_Function], _Function]:
        """Decorates a function that takes the original, and then the original's arguments."""

        def declare(function: _Function) -> _Function:
            for name in names.split():
                self.set(owner, name, _replacement(owner, name, function))
            return function

        return declare

    def apply(self) -> None:
        pending, self._pending = self._pending, []
        for owner, name, value in pending:
            if issubclass(type(value), _Builtin):
                script_as(value, value._original)
            setattr(owner, name, value)
