"""Holds the table.

A function in it takes its op's arguments, and gives results of the op's shapes and dtypes. It writes only
where the op does. It raises NotImplementedError, before any write, for a case that PyTorch has to compute.
The rows of views serve the compile backend alone: on the device, PyTorch makes views itself.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])

TABLE: dict[Any, Callable[..., Any]] = {}
# For a node whose other results nobody reads. The function gives the first result alone.
FIRST_RESULT: dict[Any, Callable[..., Any]] = {}
# Rows that a traced graph cannot use: they go by strides, or save for their backward op what suits ours.
DEVICE_ONLY: dict[Any, Callable[..., Any]] = {}


def overloads(names: str) -> list[Any]:
    """The ops that "add.Tensor" or "prims::name" names. A bare "add" or "add_" is all without `out`."""
    found = []
    for name in names.split():
        space, _, name = name.rpartition("::")
        name, _, overload = name.partition(".")
        packet = getattr(getattr(torch.ops, space or "aten"), name)
        ops = [getattr(packet, each) for each in ([overload] if overload else packet.overloads())]
        found += [op for op in ops if not any(each.is_out for each in op._schema.arguments)]
    return found


def implements(names: str, table: dict[Any, Callable[..., Any]] = TABLE) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        table.update(dict.fromkeys(overloads(names), function))
        return function

    return add
