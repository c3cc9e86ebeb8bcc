"""Roots, exponentials, logarithms, and the circular and hyperbolic functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._graph.primitives import Cost
from .comparison import maximum, where
from .conversion import laid_out_after
from .declare import FLOATS, INEXACT, Kinds, binary, pointwise, unary
from .promotion import Operand, all_tensors, cast
from .signatures import Binary, Unary

if TYPE_CHECKING:
    from .._tensor import Tensor

_LN2, _LN10 = math.log(2), math.log(10)
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _row(
    name: str, numpy: Callable[..., Any], kinds: Kinds, slope: Callable[..., Any], formula: str = ""
) -> Unary:
    return unary(pointwise(name, numpy, slope, cost=Cost.HEAVY), kinds, formula or f"{name}(input)")


def _pair(name: str, numpy: Callable[..., Any], formula: str, *slopes: Callable[..., Any]) -> Binary:
    return binary(pointwise(name, numpy, *slopes, cost=Cost.HEAVY), FLOATS, formula)


def _each(function: Callable[[float], float]) -> Callable[..., Any]:
    return np.vectorize(function, [np.float64])


def _numpy_log1p(z: Any) -> Any:
    whole = np.array(np.log1p(z))
    if whole.dtype.kind == "c":  # NumPy adds the one first, which rounds a small real part away
        near = np.log1p(z.real * (2 + z.real) + z.imag * z.imag) / 2
        whole.real = np.where(np.abs(z) < 0.5, near, whole.real)
    return whole


def _arccosh(x: Any) -> Any:
    # The C library in a browser gives a number for some large negative arguments.
    return np.arccosh(x if x.dtype.kind == "c" else np.where(x < 1, np.nan, x))


def _acosh_slope(x: Tensor) -> Tensor:
    """One root of the product would have the wrong sign in the left half of the complex plane."""
    return rsqrt(x - 1) * rsqrt(x + 1) if x.dtype.is_complex else rsqrt(x * x - 1)


sqrt = _row("sqrt", np.sqrt, INEXACT, lambda g, out: g / (2 * out))
rsqrt = _row("rsqrt", lambda x: 1 / np.sqrt(x), INEXACT, lambda g, out: -0.5 * g * out**3, "1 / sqrt(input)")
exp = _row("exp", np.exp, INEXACT, lambda g, out: g * out)
exp2 = _row("exp2", np.exp2, INEXACT, lambda g, out: g * out * _LN2, "2 ** input")
expm1 = _row("expm1", np.expm1, INEXACT, lambda g, out: g * (out + 1), "exp(input) - 1, exact near zero")
log = _row("log", np.log, INEXACT, lambda g, x: g / x)
log2 = _row("log2", np.log2, INEXACT, lambda g, x: g / (x * _LN2))
log10 = _row("log10", np.log10, INEXACT, lambda g, x: g / (x * _LN10))
log1p = _row("log1p", _numpy_log1p, INEXACT, lambda g, x: g / (x + 1), "log(1 + input), exact near zero")
sin = _row("sin", np.sin, INEXACT, lambda g, x: g * cos(x))
cos: Unary = _row("cos", np.cos, INEXACT, lambda g, x: -g * sin(x))
tan = _row("tan", np.tan, INEXACT, lambda g, out: g * (1 + out * out))
asin = _row("asin", np.arcsin, INEXACT, lambda g, x: g * rsqrt(1 - x * x))
acos = _row("acos", np.arccos, INEXACT, lambda g, x: -g * rsqrt(1 - x * x))
atan = _row("atan", np.arctan, INEXACT, lambda g, x: g / (1 + x * x))
sinh = _row("sinh", np.sinh, INEXACT, lambda g, x: g * cosh(x))
cosh: Unary = _row("cosh", np.cosh, INEXACT, lambda g, x: g * sinh(x))
tanh = _row("tanh", np.tanh, INEXACT, lambda g, out: g * (1 - out * out))
asinh = _row("asinh", np.arcsinh, INEXACT, lambda g, x: g * rsqrt(x * x + 1))
acosh = _row("acosh", _arccosh, INEXACT, lambda g, x: g * _acosh_slope(x))
atanh = _row("atanh", np.arctanh, INEXACT, lambda g, x: g / (1 - x * x))
erf = _row("erf", _each(math.erf), FLOATS, lambda g, x: g * _ERF_SLOPE * exp(-x * x))
erfc = _row("erfc", _each(math.erfc), FLOATS, lambda g, x: g * -_ERF_SLOPE * exp(-x * x), "1 - erf(input)")
sigmoid = _row(
    "sigmoid",
    lambda x: 1 / (1 + np.exp(-x)),
    INEXACT,
    lambda g, out: g * out * (1 - out),
    "1 / (1 + exp(-input))",
)


def _over_squared_radius(top: Tensor, x: Operand, y: Operand) -> Tensor:
    radius = hypot(x, y)
    return where(radius == 0, 0, top / radius / radius)


hypot = _pair(
    "hypot",
    np.hypot,
    "sqrt(input ** 2 + other ** 2)",
    lambda g, x, out: g * x / out,
    lambda g, y, out: g * y / out,
)
atan2 = _pair(
    "atan2",
    np.arctan2,
    "the angle of the point (other, input)",
    lambda g, x, y: _over_squared_radius(g * y, x, y),
    lambda g, x, y: _over_squared_radius(-g * x, x, y),
)


def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: log(exp(input) + exp(other)), without overflow."""
    of, (left, right) = all_tensors(input, other, to_float=True)
    gap = where(left.isinf() & (left == right), 0, left - right)
    if of.is_complex:
        leads = left.real >= right.real
        result = where(leads, left, right) + log1p(exp(where(leads, -gap, gap)))
    else:
        result = maximum(left, right) + log1p(exp(-gap.abs()))
    return laid_out_after(cast(result, of), input, other)


def xlogy(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input * log(other), or zero where input is zero."""
    of, (x, y) = all_tensors(input, other, to_float=True)
    result = x * log(where((x == 0) & ((y <= 0) | y.isinf()), 1, y))
    return laid_out_after(cast(result, of), input, other)


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """Elementwise: the inverse of `sigmoid`, after clamping to [eps, 1 - eps]."""
    of, (x,) = all_tensors(input, to_float=True)
    x = x if eps is None else x.clamp(eps, 1 - eps)
    return cast(log(x / (1 - x)), of)


def deg2rad(input: Tensor) -> Tensor:
    """Elementwise: degrees as radians."""
    return input * (math.pi / 180)


def rad2deg(input: Tensor) -> Tensor:
    """Elementwise: radians as degrees."""
    return input * (180 / math.pi)
