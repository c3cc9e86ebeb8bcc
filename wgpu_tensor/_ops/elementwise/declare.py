"""Declares an elementwise primitive with all its rules, and the function that promotes and applies it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from ..._core import TensorState, apply, apply_binary, cast, chunks, is_tensor, widened
from ..._core.rules import (
    BROADCAST,
    OPERAND_NAMES,
    Rule,
)
from ..._graph import dtypes
from ..._graph.dtypes import Category, dtype, float32
from ..._graph.node import Supplied
from ..._graph.primitives import (
    Check,
    Cost,
    Pointwise,
    Rules,
    broadcast,
)
from ..base.promotion import promoted, rounded_numbers, unsupported

if TYPE_CHECKING:
    from ..._tensor import Tensor

Kinds = tuple[Category, ...]
Unary: TypeAlias = Callable[["Tensor"], "Tensor"]
Binary: TypeAlias = Callable[[Any, Any], "Tensor"]

BITS = (Category.BOOL, Category.INTEGER)
FLOATS = (Category.FLOAT,)
INEXACT = (Category.FLOAT, Category.COMPLEX)
REALS = (Category.INTEGER, Category.FLOAT)
ORDERED = (Category.BOOL, *REALS)
NUMBERS = (*REALS, Category.COMPLEX)
ALL = tuple(Category)


def pointwise(
    name: str,
    numpy: Callable[..., Any] | None,
    *slopes: Callable[..., Any] | None,
    cost: Cost = Cost.FREE,
    result: Callable[[dtype], dtype] | None = None,
    check: Check | None = None,
    **own_rules: Unpack[Rules],
) -> Pointwise:
    """`slopes` give `g` times the derivative by each operand, and serve both modes. See `Rule`."""
    derivatives = tuple(slope and Rule(slope, holomorphic=True) for slope in slopes) or (None,)

    def jvp(
        operands: Sequence[Any], tangents: Sequence[Tensor | None], out: Tensor, attrs: Any
    ) -> Tensor | None:
        known = {**dict(zip(OPERAND_NAMES, operands, strict=False)), "out": out}
        total = None
        for rule, tangent in zip(derivatives, tangents, strict=False):
            if rule is not None and tangent is not None:
                term = rule.forward(tangent, known)
                total = term if total is None else total + term
        return total

    def result_dtype(first: dtype, last: dtype, attrs: None) -> dtype:
        return last if result is None else result(last)

    rules = Rules(vjp=derivatives, jvp=jvp, batch=BROADCAST, in_chunks=chunks.ELEMENTWISE) | own_rules
    return Pointwise(name, numpy, cost=cost, check=check, result_dtype=result_dtype, **rules)


def unary(primitive: Pointwise, kinds: Kinds) -> Unary:
    """Integers become floats unless `kinds` takes them as they are."""

    def function(input: Tensor) -> Tensor:
        if not isinstance(input, TensorState):
            raise TypeError(f"{primitive.label}() takes a Tensor, not {type(input).__name__}")
        of = input.dtype
        if of._category not in kinds:
            if Category.INTEGER in kinds or of._category not in BITS:
                raise unsupported(primitive.label, of)
            input = cast(input, dtypes.default())
        return apply(primitive, input)

    return function


def _is_wider_scalar(other: Any, input: Any) -> bool:
    """PyTorch scales a half tensor by such a one before it rounds, so that a loss scale does not overflow."""
    return (
        is_tensor(input)
        and dtypes.is_half(input.dtype)
        and is_tensor(other)
        and other._layout.ndim == 0 < input._layout.ndim
        and other.dtype is not input.dtype
        and not other.dtype.is_complex
    )


def binary(primitive: Pointwise, kinds: Kinds, rounds_numbers: bool = False, scales: bool = False) -> Binary:
    """Integers become floats unless `kinds` takes them as they are. See `rounded_numbers` for the flag."""
    to_float = Category.INTEGER not in kinds
    takes_floats = Category.FLOAT in kinds
    apply_usual = apply_binary if primitive.signature is broadcast and not primitive.composite else apply

    def function(input: Any, other: Any) -> Tensor:
        # Most calls need no conversion, and Python's cost decides the speed on a real GPU.
        if takes_floats and getattr(input, "dtype", None) is float32:
            kind = type(other.value if type(other) is Supplied else other)
            if kind is float or getattr(other, "dtype", None) is float32:
                return apply_usual(primitive, input, other)
            if type(other) is int:
                return apply_usual(primitive, input, float(other))
        if scales and _is_wider_scalar(other, input):
            return cast(function(widened(input), other.float()), input.dtype)
        of, operands = promoted(input, other, to_float=to_float)
        if of._category not in kinds:
            raise unsupported(primitive.label, of)
        return apply(primitive, *(rounded_numbers(operands, of) if rounds_numbers else operands))

    return function
