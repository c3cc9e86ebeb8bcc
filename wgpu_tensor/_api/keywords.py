"""The keywords that most ops take: `out=`, NumPy's `axis=` and `keepdims=`, and `Options`."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, TypeVar

from .._core import TensorState
from .._core.mode import MODE
from .._executors.registry import DeviceLike
from .._graph import layout as layouts
from .._graph.dtypes import can_cast, cannot_cast, dtype
from . import overrides

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}
_KEYWORDS = frozenset(["out", *_NUMPY_NAMES])


class Options(TypedDict, total=False):
    """The keywords of every function that makes a tensor. `pin_memory` has no effect."""

    dtype: dtype | None
    device: DeviceLike
    requires_grad: bool
    pin_memory: bool
    layout: layouts.layout | None


_OPTIONS = [
    inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if name in ("requires_grad", "pin_memory") else None,
    )
    for name in Options.__annotations__
]


def _store(name: str, result: Any, out: Any) -> Any:
    if isinstance(result, tuple) and isinstance(out, Sequence) and len(out) == len(result):
        stored = [_store(name, *pair) for pair in zip(result, out, strict=True)]
        return getattr(result, "_make", tuple)(stored)
    if not all(isinstance(each, TensorState) for each in (result, out)):
        raise TypeError(f"{name}(): out must be a Tensor for each Tensor that the function returns")
    if MODE.get().grad_enabled and (result.requires_grad or out.requires_grad):
        raise RuntimeError(f"{name}(): out= does not support gradients, but an argument requires grad")
    if not can_cast(result.dtype, out.dtype):
        raise cannot_cast(result.dtype, out.dtype)
    if out.shape != result.shape:
        if out.numel():
            message = f"{name}(): out was resized from {list(out.shape)} to {list(result.shape)}"
            warnings.warn(message, stacklevel=3)
            out.resize_(result.shape)
        else:
            # Unlike growing its storage, this can be replayed.
            out.data = result.detach().to(out.device, out.dtype, copy=True)
            return out
    return out.copy_(result)


def with_keywords(function: Callable[..., Any], takes_out: bool) -> Callable[..., Any]:
    """`function` itself, if it takes none of them."""
    if not takes_out and "dim" not in _parameter_names(function):
        return function
    makes_tensors = _takes_options(function)

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        if not kwargs or _KEYWORDS.isdisjoint(kwargs):
            try:
                return function(*args, **kwargs)
            except (TypeError, AttributeError):  # as for a class that overrides, but is no subclass
                if not (overrides.overriding((*args, *kwargs.values())) and overrides.activate()):
                    raise
            return public(*args, **kwargs)
        out = kwargs.pop("out", None) if takes_out else None
        for numpy_name, own in _NUMPY_NAMES.items():
            if numpy_name in kwargs and own not in kwargs:
                kwargs[own] = kwargs.pop(numpy_name)
        if out is not None and "dtype" not in kwargs and makes_tensors:
            kwargs.update({"dtype": out.dtype, "device": kwargs.get("device", out.device)})
        result = function(*args, **kwargs)
        return result if out is None else _store(public.__name__, result, out)

    return public


def _parameter_names(function: Any) -> tuple[str, ...]:
    """As `inspect.signature` has them, which would take longer than the rest of the import."""
    code = inspect.unwrap(function).__code__
    starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def _takes_options(function: Callable[..., Any]) -> bool:
    """Whether it ends in `**options`, which for an op are always `Options`."""
    code = inspect.unwrap(function).__code__
    return bool(code.co_flags & inspect.CO_VARKEYWORDS) and _parameter_names(function)[-1] == "options"


def spell_out_options(function: _Function) -> _Function:
    """Gives a function that takes `**options` a signature that names them, for `help` and `inspect`."""
    if _takes_options(function) and "__signature__" not in vars(function):
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        vars(function)["__signature__"] = signature.replace(parameters=[*named, *_OPTIONS])
    return function
