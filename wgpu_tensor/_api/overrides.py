"""`__torch_function__`, through which a subclass of Tensor keeps its type or replaces an op.

Until a class needs it, no function checks its arguments. Then each public function has its code exchanged
for a dispatcher, in place, so that every reference to it, however old, dispatches too.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any

from .._core.state import is_tensor_class

# What each public function tells `__torch_function__` that it is: `x + y` goes by `Tensor.add`.
_OVERRIDABLE: dict[FunctionType, FunctionType] = {}
_PLAIN: dict[FunctionType, FunctionType] = {}  # what each did before it dispatched; empty until then
IS_SUSPENDED = ContextVar("wgpu_tensor_overrides_suspended", default=False)


def not_overriding(func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """The `__torch_function__` of a subclass, such as Parameter, whose results are plain tensors."""
    with suspended():
        return func(*args, **kwargs or {})


@contextmanager
def suspended() -> Iterator[None]:
    token = IS_SUSPENDED.set(True)
    try:
        yield
    finally:
        IS_SUSPENDED.reset(token)


def overrides(kind: type) -> bool:
    return (
        not is_tensor_class(kind)
        and getattr(kind, "__torch_function__", not_overriding) is not not_overriding
    )


def overriding(arguments: Iterable[Any]) -> list[Any]:
    """The first argument of each type that overrides, subclasses before their bases."""
    found: list[Any] = []
    for argument in arguments:
        is_sequence = type(argument) in (list, tuple)
        if is_sequence and not any(map(overrides, set(map(type, argument)))):
            continue
        for each in argument if is_sequence else (argument,):
            if overrides(type(each)) and type(each) not in map(type, found):
                bases = (at for at, other in enumerate(found) if isinstance(each, type(other)))
                found.insert(next(bases, len(found)), each)
    return found


def call_overrides(func: Callable[..., Any], found: Sequence[Any], args: Any, kwargs: Any) -> Any:
    """The first answer that is not NotImplemented, if there is one."""
    types = tuple(map(type, found))
    for each in found:
        if (result := each.__torch_function__(func, types, args, kwargs)) is not NotImplemented:
            return result
    return NotImplemented


def no_override(func: Callable[..., Any], found: Sequence[Any]) -> TypeError:
    names = [type(each).__name__ for each in found]
    return TypeError(f"No __torch_function__ of {names} implements {func.__module__}.{func.__qualname__}.")


def make_overridable(function: Any, going_by: Any = None) -> None:
    if function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_GENERATOR):
        return  # Python does not let plain code take the place of theirs
    _OVERRIDABLE[function] = going_by or function
    if _PLAIN:
        _make_dispatch(function)


def activate() -> bool:
    """Makes every public function dispatch. False if they did already."""
    if _PLAIN:
        return False
    for function in list(_OVERRIDABLE):
        _make_dispatch(function)
    return True


def copy_of(function: FunctionType) -> FunctionType:
    """The same code as another object, with none of a wrapper's cost."""
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__kwdefaults__", "__annotations__"):
        setattr(copy, name, getattr(function, name))
    vars(copy).update(vars(function))
    return copy


def _make_dispatch(function: FunctionType) -> None:
    plain = _PLAIN[function] = copy_of(function)
    vars(function)["__wrapped__"] = plain  # which has the signature
    # Other threads may be calling it, so it has to work between these two lines.
    function.__kwdefaults__ = {
        **(plain.__kwdefaults__ or {}),
        "_dispatch": partial(_dispatch, function, plain),
    }
    function.__code__ = _dispatcher(len(function.__closure__ or ())).replace(co_name=function.__name__)
    function.__defaults__ = None


@cache
def _dispatcher(free_variables: int) -> CodeType:
    """New code must have as many free variables as the function has cells, though it reads none."""
    names = ", ".join(f"cell{number}" for number in range(free_variables))
    source = (
        f"lambda {names}: lambda *args, _dispatch, **kwargs: _dispatch(args, kwargs) if True else [{names}]"
    )
    return eval(compile(source, __file__, "eval"))(*[None] * free_variables).__code__


def _dispatch(function: FunctionType, plain: FunctionType, args: Any, kwargs: dict[str, Any]) -> Any:
    if IS_SUSPENDED.get() or not (found := overriding((*args, *kwargs.values()))):
        return plain(*args, **kwargs)
    result = call_overrides(_OVERRIDABLE[function], found, args, kwargs)
    if result is NotImplemented and not function.__name__.startswith("__"):  # Python handles an operator's
        raise no_override(function, found)
    return result
