"""Declares the elementwise functions that have no shader of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .._graph import dtypes
from .declare import FLOATS, Unary, pointwise, unary
from .promotion import cast, widened

if TYPE_CHECKING:
    from .._tensor import Tensor


def approximated(name: str, forward: Unary, slope: Callable[..., Any], formula: str) -> Unary:
    """A function whose value comes from other ops, and whose derivative is exact instead of theirs."""
    primitive = pointwise(name, forward, slope)
    primitive.composite = lambda input, attrs: cast(forward(widened(input)), input.dtype)
    return unary(primitive, FLOATS, formula)


def is_double(input: Tensor) -> bool:
    """Whether a series needs the terms for 16 digits instead of 7."""
    return input.dtype.to_real() is dtypes.float64


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """By Horner's rule. The constant comes first, and there are at least two coefficients."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total
