"""Polynomials that stand in for a function, to the precision of its dtype."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._graph import dtypes

if TYPE_CHECKING:
    from ..._tensor import Tensor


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
