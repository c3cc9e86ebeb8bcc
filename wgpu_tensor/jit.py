"""TorchScript's decorators, which leave the Python as it is. Nothing here makes or reads its files."""

from __future__ import annotations

from typing import Any, TypeVar

from . import _missing

__all__ = ["export", "ignore", "is_scripting", "is_tracing", "script", "unused"]

_Value = TypeVar("_Value")


def script(obj: _Value) -> _Value:
    """Gives `obj`. Its operations fuse all the same."""
    return obj


export = unused = script


def ignore(drop: Any = False) -> Any:
    return drop if callable(drop) else script


def is_scripting() -> bool:
    return False


is_tracing = is_scripting

_missing.explain_in(globals())
