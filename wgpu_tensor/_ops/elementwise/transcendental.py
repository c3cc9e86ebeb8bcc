"""Roots, exponentials, logarithms, and the circular and hyperbolic functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._api.export import export
from ..._core import cast
from ..._graph.primitives import Cost
from ..base.conversion import laid_out_after
from ..base.promotion import Operand, all_tensors
from .comparison import maximum, where
from .declare import FLOATS, INEXACT, Binary, Kinds, Unary, binary, pointwise, unary

if TYPE_CHECKING:
    from ..._tensor import Tensor

_LN2, _LN10 = math.log(2), math.log(10)
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _row(name: str, numpy: Callable[..., Any], kinds: Kinds, slope: Callable[..., Any]) -> Unary:
    """One row of this file's table: a unary function, from its NumPy form and its derivative."""
    return unary(pointwise(name, numpy, slope, cost=Cost.HEAVY), kinds)


def _binary_row(name: str, numpy: Callable[..., Any], *slopes: Callable[..., Any]) -> Binary:
    return binary(pointwise(name, numpy, *slopes, cost=Cost.HEAVY), FLOATS)


def _vectorized(function: Callable[[float], float]) -> Callable[..., Any]:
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


_sqrt = _row("sqrt", np.sqrt, INEXACT, lambda g, out: g / (2 * out))


@export(out=True)
def sqrt(input: Tensor) -> Tensor:
    """Elementwise: sqrt(input)."""
    return _sqrt(input)


_rsqrt = _row("rsqrt", lambda x: 1 / np.sqrt(x), INEXACT, lambda g, out: -0.5 * g * out**3)


@export(out=True)
def rsqrt(input: Tensor) -> Tensor:
    """Elementwise: 1 / sqrt(input)."""
    return _rsqrt(input)


_exp = _row("exp", np.exp, INEXACT, lambda g, out: g * out)


@export(out=True)
def exp(input: Tensor) -> Tensor:
    """Elementwise: exp(input)."""
    return _exp(input)


_exp2 = _row("exp2", np.exp2, INEXACT, lambda g, out: g * out * _LN2)


@export("torch", "torch.special", out=True)
def exp2(input: Tensor) -> Tensor:
    """Elementwise: 2 ** input."""
    return _exp2(input)


_expm1 = _row("expm1", np.expm1, INEXACT, lambda g, out: g * (out + 1))


@export("torch", "torch.special", out=True)
def expm1(input: Tensor) -> Tensor:
    """Elementwise: exp(input) - 1, exact near zero."""
    return _expm1(input)


_log = _row("log", np.log, INEXACT, lambda g, x: g / x)


@export(out=True)
def log(input: Tensor) -> Tensor:
    """Elementwise: log(input)."""
    return _log(input)


_log2 = _row("log2", np.log2, INEXACT, lambda g, x: g / (x * _LN2))


@export(out=True)
def log2(input: Tensor) -> Tensor:
    """Elementwise: log2(input)."""
    return _log2(input)


_log10 = _row("log10", np.log10, INEXACT, lambda g, x: g / (x * _LN10))


@export(out=True)
def log10(input: Tensor) -> Tensor:
    """Elementwise: log10(input)."""
    return _log10(input)


_log1p = _row("log1p", _numpy_log1p, INEXACT, lambda g, x: g / (x + 1))


@export("torch", "torch.special", out=True)
def log1p(input: Tensor) -> Tensor:
    """Elementwise: log(1 + input), exact near zero."""
    return _log1p(input)


_sin = _row("sin", np.sin, INEXACT, lambda g, x: g * x.cos())


@export(out=True)
def sin(input: Tensor) -> Tensor:
    """Elementwise: sin(input)."""
    return _sin(input)


_cos = _row("cos", np.cos, INEXACT, lambda g, x: -g * sin(x))


@export(out=True)
def cos(input: Tensor) -> Tensor:
    """Elementwise: cos(input)."""
    return _cos(input)


_tan = _row("tan", np.tan, INEXACT, lambda g, out: g * (1 + out * out))


@export(out=True)
def tan(input: Tensor) -> Tensor:
    """Elementwise: tan(input)."""
    return _tan(input)


_asin = _row("asin", np.arcsin, INEXACT, lambda g, x: g * rsqrt(1 - x * x))


@export(out=True)
def asin(input: Tensor) -> Tensor:
    """Elementwise: asin(input)."""
    return _asin(input)


_acos = _row("acos", np.arccos, INEXACT, lambda g, x: -g * rsqrt(1 - x * x))


@export(out=True)
def acos(input: Tensor) -> Tensor:
    """Elementwise: acos(input)."""
    return _acos(input)


_atan = _row("atan", np.arctan, INEXACT, lambda g, x: g / (1 + x * x))


@export(out=True)
def atan(input: Tensor) -> Tensor:
    """Elementwise: atan(input)."""
    return _atan(input)


_sinh = _row("sinh", np.sinh, INEXACT, lambda g, x: g * x.cosh())


@export(out=True)
def sinh(input: Tensor) -> Tensor:
    """Elementwise: sinh(input)."""
    return _sinh(input)


_cosh = _row("cosh", np.cosh, INEXACT, lambda g, x: g * sinh(x))


@export(out=True)
def cosh(input: Tensor) -> Tensor:
    """Elementwise: cosh(input)."""
    return _cosh(input)


_tanh = _row("tanh", np.tanh, INEXACT, lambda g, out: g * (1 - out * out))


@export(out=True)
def tanh(input: Tensor) -> Tensor:
    """Elementwise: tanh(input)."""
    return _tanh(input)


_asinh = _row("asinh", np.arcsinh, INEXACT, lambda g, x: g * rsqrt(x * x + 1))


@export(out=True)
def asinh(input: Tensor) -> Tensor:
    """Elementwise: asinh(input)."""
    return _asinh(input)


_acosh = _row("acosh", _arccosh, INEXACT, lambda g, x: g * _acosh_slope(x))


@export(out=True)
def acosh(input: Tensor) -> Tensor:
    """Elementwise: acosh(input)."""
    return _acosh(input)


_atanh = _row("atanh", np.arctanh, INEXACT, lambda g, x: g / (1 - x * x))


@export(out=True)
def atanh(input: Tensor) -> Tensor:
    """Elementwise: atanh(input)."""
    return _atanh(input)


_erf = _row("erf", _vectorized(math.erf), FLOATS, lambda g, x: g * _ERF_SLOPE * exp(-x * x))


@export("torch", "torch.special", out=True)
def erf(input: Tensor) -> Tensor:
    """Elementwise: erf(input)."""
    return _erf(input)


_erfc = _row("erfc", _vectorized(math.erfc), FLOATS, lambda g, x: g * -_ERF_SLOPE * exp(-x * x))


@export("torch", "torch.special", out=True)
def erfc(input: Tensor) -> Tensor:
    """Elementwise: 1 - erf(input)."""
    return _erfc(input)


_sigmoid = _row("sigmoid", lambda x: 1 / (1 + np.exp(-x)), INEXACT, lambda g, out: g * out * (1 - out))


@export(out=True)
def sigmoid(input: Tensor) -> Tensor:
    """Elementwise: 1 / (1 + exp(-input))."""
    return _sigmoid(input)


def _over_squared_radius(top: Tensor, x: Operand, y: Operand) -> Tensor:
    radius = hypot(x, y)
    return where(radius == 0, 0, top / radius / radius)


_hypot = _binary_row("hypot", np.hypot, lambda g, x, out: g * x / out, lambda g, y, out: g * y / out)


@export(out=True)
def hypot(input: Operand, other: Operand) -> Tensor:
    """Elementwise: sqrt(input ** 2 + other ** 2)."""
    return _hypot(input, other)


_atan2 = _binary_row(
    "atan2",
    np.arctan2,
    lambda g, x, y: _over_squared_radius(g * y, x, y),
    lambda g, x, y: _over_squared_radius(-g * x, x, y),
)


@export(out=True)
def atan2(input: Operand, other: Operand) -> Tensor:
    """Elementwise: the angle of the point (other, input)."""
    return _atan2(input, other)


@export(out=True)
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


@export("torch", "torch.special", out=True)
def xlogy(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input * log(other), or zero where input is zero."""
    of, (x, y) = all_tensors(input, other, to_float=True)
    result = x * log(where((x == 0) & ((y <= 0) | y.isinf()), 1, y))
    return laid_out_after(cast(result, of), input, other)


@export("torch", "torch.special", out=True)
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """Elementwise: the inverse of `sigmoid`, after clamping to [eps, 1 - eps]."""
    of, (x,) = all_tensors(input, to_float=True)
    x = x if eps is None else x.clamp(eps, 1 - eps)
    return cast(log(x / (1 - x)), of)


@export(out=True)
def deg2rad(input: Tensor) -> Tensor:
    """Elementwise: degrees as radians."""
    return input * (math.pi / 180)


@export(out=True)
def rad2deg(input: Tensor) -> Tensor:
    """Elementwise: radians as degrees."""
    return input * (180 / math.pi)
