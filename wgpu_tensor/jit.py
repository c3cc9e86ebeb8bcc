"""TorchScript's decorators, which leave the Python as it is. Nothing here makes or reads its files."""

from __future__ import annotations

from typing import Any, TypeVar

from ._api.namespaces import publish

__all__ = ["export", "ignore", "is_scripting", "is_tracing", "script", "unused"]

_Value = TypeVar("_Value")


def script(obj: _Value) -> _Value:
    """Gives `obj`. Its operations fuse all the same."""
    return obj


def export(obj: _Value) -> _Value:
    """Gives `obj`: every method of a scripted module can be called."""
    return obj


def unused(obj: _Value) -> _Value:
    """Gives `obj`, which still runs: nothing is compiled, so nothing need be left out."""
    return obj


def ignore(drop: Any = False) -> Any:
    """A decorator, with or without arguments, that leaves its function as it is."""
    return drop if callable(drop) else script


def is_scripting() -> bool:
    """False: `script` runs a function as ordinary Python."""
    return False


def is_tracing() -> bool:
    """False: TorchScript's tracer does not exist here."""
    return False


publish(globals())
