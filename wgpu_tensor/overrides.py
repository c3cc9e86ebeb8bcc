"""Helpers for functions and classes that take part in `__torch_function__`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ._api import overrides as _overrides
from ._api.namespaces import publish
from ._tensor import Tensor

# fmt: off
__all__ = [
    "handle_torch_function", "has_torch_function", "has_torch_function_unary", "has_torch_function_variadic",
    "is_tensor_like",
]
# fmt: on


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether any of the arguments would take a call over."""
    return not _overrides.IS_SUSPENDED.get() and bool(_overrides.overriding(relevant_args))


def has_torch_function_variadic(*relevant_args: Any) -> bool:
    """`has_torch_function`, of arguments that are given one by one."""
    return has_torch_function(relevant_args)


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Hands a call of your own function to the `__torch_function__` of its arguments."""
    found = _overrides.overriding(relevant_args)
    result = _overrides.call_overrides(public_api, found, args, kwargs)
    if result is NotImplemented:
        raise _overrides.no_override(public_api, found)
    return result


def is_tensor_like(inp: object) -> bool:
    """Whether it is a Tensor, or has a `__torch_function__`."""
    return isinstance(inp, Tensor) or hasattr(type(inp), "__torch_function__")


publish(globals())
