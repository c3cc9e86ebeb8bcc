"""Declares the elementwise functions that have no shader of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._graph import dtypes
from .._graph.primitives import Pointwise
from .declare import FLOATS, pointwise, unary
from .promotion import cast, widened
from .signatures import Unary

if TYPE_CHECKING:
    from .._tensor import Tensor


def approximated(
    name: str, forward: Callable[[Tensor], Tensor], slope: Callable[..., Any], formula: str
) -> Unary:
    """A function whose value comes from other ops, and whose derivative is exact instead of theirs."""
    primitive = pointwise(name, forward, slope)
    primitive.composite = lambda input, attrs: cast(forward(widened(input)), input.dtype)
    return unary(primitive, FLOATS, formula)


def approximated_pair(name: str, forward: Callable[..., Tensor], *slopes: Callable[..., Any]) -> Pointwise:
    """The primitive of such a function of two tensors, which are of one dtype that is not a half type."""
    primitive = pointwise(name, forward, *slopes)
    primitive.composite = lambda input, other, attrs: forward(input, other)
    return primitive


def is_double(input: Tensor) -> bool:
    """Whether a series needs the terms for 16 digits instead of 7."""
    return input.dtype.to_real() is dtypes.float64


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """By Horner's rule. The constant comes first, and there are at least two coefficients."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def fitted(function: Callable[[Any], Any], double: bool) -> list[float]:
    """A `polynomial` that is within rounding error of a NumPy function of about size 1, on [-1, 1]."""
    series = np.polynomial.Chebyshev.interpolate(function, 48).coef
    negligible = np.abs(series) < (3e-15 if double else 2e-8)
    length = int(np.argmax(negligible[:-1] & negligible[1:]))
    return list(map(float, np.polynomial.chebyshev.cheb2poly(series[:length])))
