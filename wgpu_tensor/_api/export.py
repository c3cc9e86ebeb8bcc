"""`@export` declares a public op: where it appears, and what the boundary adds to it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from .._core import is_tensor, widened
from .._core.mode import MODE, autocast_dtype, changed_mode
from . import overrides
from .keywords import spell_out_options, with_keywords

_Declared = TypeVar("_Declared", bound=Callable[..., Any])

PACKAGE = __name__.partition(".")[0]
PUBLIC_FORMS: dict[Any, Any] = {}  # what a namespace holds for each declared function or class
_DEFINING_MODULES: dict[type, str] = {}


def export(
    *namespaces: str, out: bool = False, autocast: bool = True, name: str | None = None
) -> Callable[[_Declared], _Declared]:
    """Puts a function or class in PyTorch's `namespaces`, by default "torch", by its own name or by `name`.

    With `out`, the public function takes `out=`. Without `autocast`, it works in float32 under autocast.
    Other ops call the declared function, and so skip the keywords.
    `scripts/export_lists.py` writes each namespace's imports from these declarations.
    """

    def declare(declared: Any) -> Any:
        public = declared
        if not isinstance(declared, type):
            public = declared = declared if autocast else _outside_autocast(declared)
            spell_out_options(declared)
            if out or namespaces != ("torch.nn.functional",):  # PyTorch's own take no `axis=` there
                public = with_keywords(declared, out)
        home = namespaces[0] if namespaces else "torch"
        stamp(public, PACKAGE + home.removeprefix("torch"), name or declared.__name__)
        PUBLIC_FORMS[declared] = public
        if not isinstance(public, type):
            overrides.make_overridable(public)
        return declared

    return declare


def stamp(public: Any, module: str, path: str) -> None:
    """Sets where pickle looks for a function or class, so that no stored file names a private module."""
    if isinstance(public, type):
        _DEFINING_MODULES.setdefault(public, public.__module__)
    else:
        public.__name__ = path.rpartition(".")[2]
    public.__module__, public.__qualname__ = module, path


def defining_module(cls: type) -> str:
    """A class's `__module__`, as it was before any stamp."""
    return _DEFINING_MODULES.get(cls) or cls.__module__


def _outside_autocast(function: Callable[..., Any]) -> Callable[..., Any]:
    def wide(argument: Any) -> Any:
        return widened(argument) if is_tensor(argument) and autocast_dtype(argument) else argument

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if MODE.get().autocast is None:
            return function(*args, **kwargs)
        args, kwargs = tuple(map(wide, args)), {name: wide(each) for name, each in kwargs.items()}
        with changed_mode(autocast=None):
            return function(*args, **kwargs)

    return guarded
