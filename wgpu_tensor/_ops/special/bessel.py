"""The modified Bessel functions of the first kind, of orders 0 and 1."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..elementwise.comparison import where
from ..elementwise.declare import Unary
from ..elementwise.series import is_double, polynomial
from .approximation import approximated

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _scaled(order: int, x: Tensor) -> Tensor:
    """exp(-|x|) times the function: by its power series near zero, and by Hankel's expansion beyond."""
    limit, near_terms, far_terms = (20, 38, 22) if is_double(x) else (9, 18, 11)
    # The series is in (x / limit) ** 2, so that no coefficient leaves the range of float32.
    near = [
        (limit / 2) ** (2 * k) / (math.factorial(k) * math.factorial(k + order)) for k in range(near_terms)
    ]
    far = [1.0]
    for k in range(1, far_terms):
        far.append(far[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    size = x.abs()
    series = polynomial((x / limit).square(), near) * (-size).exp()
    expansion = polynomial(1 / size, far) * size.rsqrt() / math.sqrt(math.tau)
    if order:
        series, expansion = series * x / 2, expansion.copysign(x)
    return where(size < limit, series, expansion)


def _unscaled(order: int, x: Tensor) -> Tensor:
    root = (x.abs() / 2).exp()  # the whole exponential overflows a little before the result does
    return _scaled(order, x) * root * root


def _divided_by_x(top: Tensor, x: Tensor) -> Any:
    """A first-order function over x, which tends to a half at zero."""
    return where(x == 0, 0.5, top / where(x == 0, 1, x))


_i0 = approximated("i0", lambda x: _unscaled(0, x), lambda g, x: g * _i1(x))


@export("torch", "torch.special", out=True)
def i0(input: Tensor) -> Tensor:
    """Elementwise: the modified Bessel function I0."""
    return _i0(input)


_i1: Unary = approximated(
    "i1", lambda x: _unscaled(1, x), lambda g, x, out: g * (i0(x) - _divided_by_x(out, x))
)


@export("torch.special", out=True)
def i1(input: Tensor) -> Tensor:
    """Elementwise: the derivative of `i0`."""
    return _i1(input)


_i0e = approximated("i0e", lambda x: _scaled(0, x), lambda g, x, out: g * (_i1e(x) - x.sign() * out))


@export("torch.special", out=True)
def i0e(input: Tensor) -> Tensor:
    """Elementwise: exp(-|input|) * i0(input)."""
    return _i0e(input)


_i1e: Unary = approximated(
    "i1e", lambda x: _scaled(1, x), lambda g, x, out: g * (i0e(x) - x.sign() * out - _divided_by_x(out, x))
)


@export("torch.special", out=True)
def i1e(input: Tensor) -> Tensor:
    """Elementwise: exp(-|input|) * i1(input)."""
    return _i1e(input)
