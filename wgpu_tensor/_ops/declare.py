"""Turns one row into an elementwise primitive with all its rules, and into the function that applies it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .._autograd.rules import OPERAND_NAMES, Rule
from .._core import TensorState, apply
from .._graph.dtypes import Category, dtype, float32
from .._graph.node import Supplied
from .._graph.primitives import Check, Cost, Pointwise
from . import windows
from .promotion import cast, promoted, rounded_numbers, unsupported
from .signatures import Binary, Unary

if TYPE_CHECKING:
    from .._tensor import Tensor

Kinds = tuple[Category, ...]

BITS = (Category.BOOL, Category.INTEGER)
FLOATS = (Category.FLOAT,)
INEXACT = (Category.FLOAT, Category.COMPLEX)
REALS = (Category.INTEGER, Category.FLOAT)
ORDERED = (Category.BOOL, *REALS)
NUMBERS = (*REALS, Category.COMPLEX)
ALL = tuple(Category)


def pointwise(
    name: str,
    numpy: Callable[..., Any],
    *slopes: Callable[..., Any] | None,
    cost: Cost = Cost.FREE,
    result: Callable[[dtype], dtype] | None = None,
    check: Check | None = None,
    label: str | None = None,
) -> Pointwise:
    """`slopes` give `g` times the derivative by each operand, and serve both modes. See `Rule`."""
    primitive = Pointwise(name, numpy, cost, result, check)
    primitive.label = label or name
    rules = tuple(slope and Rule(slope, holomorphic=True) for slope in slopes) or (None,)

    def jvp(
        operands: Sequence[Any], tangents: Sequence[Tensor | None], out: Tensor, attrs: Any
    ) -> Tensor | None:
        known = {**dict(zip(OPERAND_NAMES, operands, strict=False)), "out": out}
        total = None
        for rule, tangent in zip(rules, tangents, strict=False):
            if rule is not None and tangent is not None:
                term = rule.forward(tangent, known)
                total = term if total is None else total + term
        return total

    primitive.vjp, primitive.jvp = rules, jvp
    broadcasts(primitive)
    return primitive


def broadcasts(primitive: Pointwise) -> None:
    """Gives an elementwise primitive its rules for `vmap` and for tensors larger than a binding."""
    primitive.batch = lambda size, operands, batched, attrs: apply(
        primitive, *aligned(operands, batched), attrs=attrs
    )
    primitive.in_windows = windows.elementwise(primitive)


def aligned(operands: Sequence[Any], batched: Sequence[bool]) -> list[Any]:
    """Gives batched operands enough dims that the batch stays in front when they broadcast."""
    pairs = list(zip(operands, batched, strict=True))
    ndim = max(each._layout.ndim - has for each, has in pairs if isinstance(each, TensorState))
    return [
        each[(slice(None),) + (None,) * (ndim + 1 - each.ndim)] if has and each.ndim <= ndim else each
        for each, has in pairs
    ]


def named(function: Callable[..., Tensor], name: str, formula: str) -> Any:
    """Gives a function that a factory made its own name and docstring."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Elementwise: {formula}."
    return function


def unary(primitive: Pointwise, kinds: Kinds, formula: str) -> Unary:
    """Integers become floats unless `kinds` takes them as they are."""

    def function(input: Tensor) -> Tensor:
        if not isinstance(input, TensorState):
            raise TypeError(f"{primitive.label}() takes a Tensor, not {type(input).__name__}")
        of = input.dtype
        if of._category not in kinds:
            if Category.INTEGER in kinds or of._category not in BITS:
                raise unsupported(primitive.label, of)
            input = cast(input, float32)
        return apply(primitive, input)

    return named(function, primitive.label, formula)


def binary(primitive: Pointwise, kinds: Kinds, formula: str, rounds_numbers: bool = False) -> Binary:
    """Integers become floats unless `kinds` takes them as they are. See `rounded_numbers` for the flag."""
    to_float = Category.INTEGER not in kinds
    takes_floats = Category.FLOAT in kinds

    def function(input: Any, other: Any) -> Tensor:
        # Most calls need no conversion, and Python's cost decides the speed on a real GPU.
        if takes_floats and getattr(input, "dtype", None) is float32:
            kind = type(other.value if type(other) is Supplied else other)
            if kind is float or getattr(other, "dtype", None) is float32:
                return apply(primitive, input, other)
            if type(other) is int:
                return apply(primitive, input, float(other))
        of, operands = promoted(input, other, to_float=to_float)
        if of._category not in kinds:
            raise unsupported(primitive.label, of)
        return apply(primitive, *(rounded_numbers(operands, of) if rounds_numbers else operands))

    return named(function, primitive.label, formula)
