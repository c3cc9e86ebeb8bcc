"""`compile`, and what scripts tell PyTorch's compiler. Of that, only `disable` matters here."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from .._api.namespaces import publish
from .._capture.compiled import Compiled
from .._core import run_eagerly
from . import config
from ._compile import CompiledModule, compile

__all__ = ["allow_in_graph", "compile", "config", "cudagraph_mark_step_begin", "disable", "is_compiling"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """A decorator for a function whose Python must run at every call. A compiled caller runs eagerly."""
    if fn is None:
        return disable
    if hasattr(fn, "forward"):  # a module, or a class of them
        fn.forward = disable(fn.forward)
        return fn

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        run_eagerly("calls a function under compiler.disable")
        return fn(*args, **kwargs)

    return call


def allow_in_graph(fn: _Function) -> _Function:
    """Gives `fn`: `compile` records the operations of any function."""
    return fn


def is_compiling() -> bool:
    """False: a function that `compile` is watching runs as it always does."""
    return False


def cudagraph_mark_step_begin() -> None:
    """Has no effect: a replay never overwrites the results of an earlier one."""


publish(globals(), pickled=[Compiled, CompiledModule])
