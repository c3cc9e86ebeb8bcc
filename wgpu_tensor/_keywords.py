"""Adds the keywords that PyTorch takes nearly everywhere: `out=`, and NumPy's `axis=` and `keepdims=`.

They are added where a function is exported, so that the ops and their signatures stay free of them. The
`**options` of the functions that make tensors are spelled out here too, for `help` and `inspect`.
"""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

from ._core import TensorState
from ._graph.dtypes import can_cast
from ._mode import MODE
from ._ops.creation import Options

_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}
_HOMES_OF_OPS = (f"{__package__}._ops.", f"{__package__}.nn.functional._native")
_KEYWORDS = frozenset(["out", *_NUMPY_NAMES])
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
        raise RuntimeError(f"result type {result.dtype} can't be cast to the desired output type {out.dtype}")
    if out.shape != result.shape:
        if out.numel():
            message = f"{name}(): out was resized from {list(out.shape)} to {list(result.shape)}"
            warnings.warn(message, stacklevel=3)
            out.resize_(result.shape)
        else:
            out.data = out.new_empty(result.shape)  # unlike growing its storage, this can be replayed
    return out.copy_(result)


def _extended(function: Callable[..., Any], module: str, name: str, takes_out: bool) -> Callable[..., Any]:
    @functools.wraps(function)
    def extended(*args: Any, **kwargs: Any) -> Any:
        if not kwargs or _KEYWORDS.isdisjoint(kwargs):
            return function(*args, **kwargs)
        out = kwargs.pop("out", None) if takes_out else None
        for numpy_name, own in _NUMPY_NAMES.items():
            if numpy_name in kwargs and own not in kwargs:
                kwargs[own] = kwargs.pop(numpy_name)
        if out is not None and "dtype" not in kwargs and _makes_tensors(function):
            kwargs.update({"dtype": out.dtype, "device": kwargs.get("device", out.device)})
        result = function(*args, **kwargs)
        return result if out is None else _store(name, result, out)

    extended.__module__, extended.__qualname__ = module, name  # where pickle looks for it
    extended.__name__ = name.rpartition(".")[2]
    return extended


def _makes_tensors(function: Callable[..., Any]) -> bool:
    return function.__annotations__.get("options") == "Unpack[Options]"


def spell_out_options(namespace: Mapping[str, Any]) -> None:
    """Gives the functions of a module or class that take `**options` a signature that names them."""
    for function in list(namespace.values()):
        if (
            type(function) is FunctionType
            and _makes_tensors(function)
            and "__signature__" not in vars(function)
        ):
            signature = inspect.signature(function)
            *named, _ = signature.parameters.values()
            vars(function)["__signature__"] = signature.replace(parameters=[*named, *_OPTIONS])


def _returns_tensors(function: FunctionType) -> bool:
    returned = function.__annotations__.get("return", "Tensor")
    return returned not in ("None", "bool", "int", "str", "dtype", "Size")


def extend_namespace(namespace: dict[str, Any]) -> None:
    """Replaces the ops that a public module exports. Two names for one function stay so."""
    spell_out_options(namespace)
    module, made = namespace["__name__"], {}
    for name, function in list(namespace.items()):
        is_exported = not name.startswith("_") and name in namespace.get("__all__", namespace)
        if not is_exported or type(function) is not FunctionType or not _returns_tensors(function):
            continue
        if function.__module__ == module or function.__module__.startswith(_HOMES_OF_OPS):
            if function not in made:
                made[function] = _extended(function, module, name, takes_out=True)
            namespace[name] = made[function]


def extend_methods(cls: type) -> None:
    """Replaces the methods that take a `dim`."""
    spell_out_options(vars(cls))
    for name, method in list(vars(cls).items()):
        if type(method) is FunctionType and "dim" in method.__annotations__:
            setattr(cls, name, _extended(method, cls.__module__, f"{cls.__name__}.{name}", takes_out=False))
