"""Switches the tape on and off."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast, overload

from ..mode import MODE

_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_grad_enabled() -> bool:
    """Whether operations are being recorded for `backward`, in this thread or task."""
    return MODE.get().grad_enabled


def _switch(enabled: bool) -> bool:
    mode = MODE.get()
    MODE.set(mode._replace(grad_enabled=enabled))
    return mode.grad_enabled


class _GradMode:
    """A context manager that is also a decorator."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._previous: list[bool] = []

    def __enter__(self) -> None:
        self._previous.append(_switch(self._enabled))

    def __exit__(self, *exception: object) -> None:
        _switch(self._previous.pop())

    def __call__(self, function: _Function) -> _Function:
        enabled = self._enabled

        def call(*args: Any, **kwargs: Any) -> Any:
            with _GradMode(enabled):
                return function(*args, **kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator runs, and not while its caller does.
            generator = function(*args, **kwargs)
            resume, argument = generator.send, None
            while True:
                try:
                    with _GradMode(enabled):
                        item = resume(argument)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, argument = generator.send, (yield item)
                except BaseException as thrown:
                    resume, argument = generator.throw, thrown

        return cast(
            _Function, functools.wraps(function)(iterate if inspect.isgeneratorfunction(function) else call)
        )


class _BareDecorator(_GradMode):
    """Also decorates without its parentheses."""

    @overload
    def __new__(cls, mode: bool = ...) -> Self: ...
    @overload
    def __new__(cls, mode: _Function) -> _Function: ...  # type: ignore[misc]
    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else super().__new__(cls)


class no_grad(_BareDecorator):
    """Stops operations from being recorded for `backward`."""

    def __init__(self, mode: Any = None) -> None:
        super().__init__(False)


class enable_grad(_BareDecorator):
    """Records operations again, inside `no_grad`."""

    def __init__(self, mode: Any = None) -> None:
        super().__init__(True)


class inference_mode(_BareDecorator):
    """`no_grad` by another name. Tensors made under it are ordinary ones."""

    def __init__(self, mode: Any = True) -> None:
        super().__init__(not mode)


class set_grad_enabled(_GradMode):
    """Sets the mode at once. As a context manager, it restores the earlier one at the end."""

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        self._previous.append(_switch(mode))

    def __enter__(self) -> None:
        _switch(self._enabled)

    def __call__(self, function: _Function) -> _Function:
        self.__exit__()
        return super().__call__(function)
