"""Holds the table. A function in it takes its op's arguments, and never writes to them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.fx import Node

_Function = TypeVar("_Function", bound=Callable[..., Any])

TABLE: dict[Any, Callable[..., Any]] = {}
# For a node whose other results nobody reads. The function gives the first result alone.
FIRST_RESULT: dict[Any, Callable[..., Any]] = {}


def overloads(names: str) -> list[Any]:
    """The ops that "add.Tensor" or "prims::name" names. A bare "add" is all that write to no argument."""
    found = []
    for name in names.split():
        space, _, name = name.rpartition("::")
        name, _, overload = name.partition(".")
        packet = getattr(getattr(torch.ops, space or "aten"), name)
        ops = [getattr(packet, each) for each in ([overload] if overload else packet.overloads())]
        found += [op for op in ops if not op._schema.is_mutable]
    return found


def implements(names: str, table: dict[Any, Callable[..., Any]] = TABLE) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        table.update(dict.fromkeys(overloads(names), function))
        return function

    return add


def function_for(node: Node) -> Callable[..., Any] | None:
    if node.kwargs.get("generator") is not None:  # only PyTorch can draw from its own generator
        return None
    first_only = FIRST_RESULT.get(node.target)
    if first_only and all(
        each.target is operator.getitem and not (each.args[1] and each.users) for each in node.users
    ):
        return lambda *args, **kwargs: [first_only(*args, **kwargs), *[None] * len(node.meta["val"][1:])]
    return TABLE.get(node.target)
