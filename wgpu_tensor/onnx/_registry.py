"""Declares operators. A function's signature says how a node calls it.

A node's inputs fill the positional parameters, and its attributes are passed by name, so a parameter may
be an attribute in one opset and an input in the next. An attribute that the function does not name, or a
value outside a `Literal`, is refused when the model loads. An input arrives as its annotation says:

`Tensor`, `list[Tensor]`   on the device where the node runs
`Operand`                  the same, but a constant with no dims may come as a Python number
`Fixed`                    a tensor that training must not change
`Like`                     a tensor on any device, for its shape or dtype alone
`int`, `float`, `bool`, `list[int]`, `list[float]`   Python values, kept on the host where possible
`Known`                    the same, as a CPU tensor, where the dtype or shape matters too
`None`                     an input that is not supported, and is refused when the model loads

The keywords `outputs` (how many the node names) and `device` are supplied to functions that have them.
Attributes that several operators share may come as `**name: Unpack[SomeTypedDict]`. A subgraph arrives as
a `Body`, and a seed as the node's own `Generator`. Several results are returned as a tuple; a list is one
sequence.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from .._ops.random.generator import Generator
from .._tensor import Tensor
from ._constants import Stored
from ._graph import Declaration, Graph, Node
from ._types import DTYPES, name_of

OLDEST_OPSET, NEWEST_OPSET = 7, 29
NOT_COMPUTED = object()  # in place of a result that only training reads; a node that names it is refused
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Use(Enum):
    DATA = auto()
    OPERAND = auto()
    FIXED = auto()
    LIKE = auto()
    NUMBER = auto()
    NUMBERS = auto()
    KNOWN = auto()


Operand: TypeAlias = Annotated[Any, Use.OPERAND]
Fixed: TypeAlias = Annotated[Tensor, Use.FIXED]
Like: TypeAlias = Annotated[Tensor, Use.LIKE]
Known: TypeAlias = Annotated[Tensor, Use.KNOWN]
TypeCode: TypeAlias = Annotated[int, "an element type"]  # an attribute, checked when the model loads


@dataclass(frozen=True)
class Body:
    run: Callable[..., list[Any]]
    outputs: list[Declaration]


_USES = {
    int: Use.NUMBER,
    float: Use.NUMBER,
    bool: Use.NUMBER,
    list[int]: Use.NUMBERS,
    list[float]: Use.NUMBERS,
}
_SUPPLIED = ("outputs", "device")
# What an attribute must be to fill a parameter with each annotation.
_KINDS: dict[Any, Any] = {
    int: int,
    float: int | float,
    str: str,
    object: object,
    Operand: int | float,
    Generator: int | float,
    Tensor: Stored,
    Body: Graph,
}


class Runs(Enum):
    WHERE_ITS_INPUTS_ARE = auto()  # on the host if they are all there
    ON_THE_DEVICE = auto()  # random operators, whose results a replay must not repeat
    IN_PYTHON = auto()  # control flow, which only hands values on


class Parameter(NamedTuple):
    name: str
    use: Use


def _without_none(annotation: Any) -> Any:
    is_union = get_origin(annotation) in (Union, types.UnionType)
    others = [each for each in get_args(annotation) if each is not types.NoneType]
    return others[0] if is_union and len(others) == 1 else annotation


def _suits(value: Any, annotation: Any) -> bool:
    if get_origin(annotation) is list:
        return isinstance(value, list) and all(_suits(each, get_args(annotation)[0]) for each in value)
    if get_origin(annotation) is Literal:
        return value in get_args(annotation)
    if annotation == TypeCode:
        return value in (0, *DTYPES)
    return isinstance(value, _KINDS.get(annotation, ()))


class Operator:
    def __init__(self, function: Callable[..., Any], runs: Runs) -> None:
        self.function = function
        self.runs = runs

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        found = {}
        for each in inspect.signature(self.function, eval_str=True).parameters.values():
            if each.kind is not each.VAR_KEYWORD:
                found[each.name] = each
                continue
            for name, annotation in get_type_hints(get_args(each.annotation)[0]).items():
                found[name] = inspect.Parameter(name, each.KEYWORD_ONLY, default=None, annotation=annotation)
        return found

    def inputs(self, count: int) -> list[Parameter]:
        """Where a node's inputs go. Those past the named parameters have no name."""
        found = []
        for each in self.parameters.values():
            annotation = _without_none(each.annotation)
            use = getattr(annotation, "__metadata__", [_USES.get(annotation, Use.DATA)])[0]
            if each.kind is each.VAR_POSITIONAL:
                found += [Parameter("", use)] * count
            elif each.kind is each.POSITIONAL_OR_KEYWORD:
                found.append(Parameter(each.name, use))
        return found[:count]

    def objections(self, node: Node) -> list[str]:
        """What `node` asks for that this operator does not support."""
        inputs = self.inputs(len(node.inputs))
        if any(node.inputs[len(inputs) :]):
            return [f"{len(node.inputs)} inputs"]
        given = {each.name for each, name in zip(inputs, node.inputs, strict=False) if name}
        places = {each.name for each in inputs}
        missing = [
            f"no {name}"
            for name, each in self.parameters.items()
            if each.default is each.empty
            and each.kind is not each.VAR_POSITIONAL
            and not (name in places and types.NoneType in get_args(each.annotation))
            and name not in {*given, *node.attributes, *_SUPPLIED}
        ]
        refused = [f"the input {name}" for name in given if name and self.parameters[name].annotation is None]
        return [
            *missing,
            *refused,
            *filter(None, (self._objection(*each) for each in node.attributes.items())),
        ]

    def _objection(self, name: str, value: Any) -> str | None:
        if name not in self.parameters or name in _SUPPLIED:
            return f"the attribute {name}"
        annotation = _without_none(self.parameters[name].annotation)
        if _suits(value, annotation):
            return None
        if annotation == TypeCode and isinstance(value, int):
            return f"{name}={name_of(value)}"
        return (
            f"{name}={value!r:.60}" if isinstance(value, int | float | str | list) else f"this kind of {name}"
        )


_OPERATORS: dict[str, dict[int, Operator]] = {}


def operator(
    *names: str, since: int = 0, runs: Runs = Runs.WHERE_ITS_INPUTS_ARE
) -> Callable[[_Function], _Function]:
    """Serves the opsets from `since` until that of another function for the same name."""

    def register(function: _Function) -> _Function:
        for name in names:
            _OPERATORS.setdefault(name, {})[since] = Operator(function, runs)
        return function

    return register


def find(node: Node) -> Operator | None:
    versions = _OPERATORS.get(node.op, {})
    return versions.get(max((since for since in versions if since <= node.version), default=-1))
