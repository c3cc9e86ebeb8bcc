"""Builds a module without drawing its initial values."""

from __future__ import annotations

import inspect
from typing import Any, TypeVar

from ..._executors.registry import get_default_device
from ..modules.module import Module

__all__ = ["skip_init"]

_Module = TypeVar("_Module", bound=Module)


def skip_init(module_cls: type[_Module], *args: Any, **kwargs: Any) -> _Module:
    """`module_cls(*args, **kwargs)` with its parameters and buffers unset. It must take `device=`."""
    if not issubclass(module_cls, Module):
        raise RuntimeError(f"skip_init takes a subclass of Module, not {module_cls.__name__}")
    accepted = inspect.signature(module_cls).parameters.values()
    if not any(each.name == "device" or each.kind is each.VAR_KEYWORD for each in accepted):
        raise RuntimeError(f"skip_init needs a 'device' argument, which {module_cls.__name__} does not take")
    device = kwargs.get("device")
    module = module_cls(*args, **kwargs | {"device": "meta"})
    return module.to_empty(device=get_default_device() if device is None else device)
