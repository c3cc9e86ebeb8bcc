"""`compile`, for functions and for modules."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypedDict, TypeVar, Unpack, overload

from .._capture.compiled import Compiled
from ..nn.modules.module import Module

_Function = TypeVar("_Function", bound=Callable[..., Any])


class CompiledModule(Module):
    """Has hooks of its own. Every other attribute is the module's."""

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.add_module("_orig_mod", module)  # PyTorch's name, which scripts strip from checkpoint keys
        vars(self)["_compiled"] = Compiled(module)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    @property
    def training(self) -> bool:  # type: ignore[override]
        return self._orig_mod.training

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("_orig_mod"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod":
            vars(self)["_compiled"] = Compiled(value)
        if name == "_orig_mod" or name == "forward" or (name in vars(self) and name != "training"):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        if name == "_orig_mod" or name in vars(self):
            super().__delattr__(name)
        else:
            delattr(self._orig_mod, name)


class _Hints(TypedDict, total=False):
    fullgraph: bool
    dynamic: bool | None
    backend: Any
    mode: str | None
    options: dict[str, Any] | None


@overload
def compile(model: _Function, *, disable: bool = False, **hints: Unpack[_Hints]) -> _Function: ...


@overload
def compile(
    model: None = None, *, disable: bool = False, **hints: Unpack[_Hints]
) -> Callable[[_Function], _Function]: ...


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """Gives the same results as `model`, but replays its kernels without running its Python.

    Calls run as usual until two with the same shapes and Python arguments record the same graph. Before
    each replay, all that the function can read is checked. One with side effects keeps running its Python.
    PyTorch's `mode`, `backend`, `fullgraph`, `dynamic` and `options` are accepted, and change nothing.
    """
    if model is None:
        return functools.partial(compile, disable=disable)
    if disable:
        return model
    return CompiledModule(model) if isinstance(model, Module) else Compiled(model)
