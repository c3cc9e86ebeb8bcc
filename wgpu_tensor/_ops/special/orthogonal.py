"""The classical orthogonal polynomials. Their shaders are in `shaders/lib/orthogonal.wgsl`.

The degree is the whole part of `n`, and a negative one gives zero. As in PyTorch, they have no derivatives.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..._api.export import export
from ..._core import apply, cast, is_tensor
from ..._graph.primitives import Cost
from ..base.promotion import Operand, all_tensors, unsupported
from ..elementwise.checks import provided
from ..elementwise.declare import pointwise

if TYPE_CHECKING:
    from ..._tensor import Tensor

Polynomial: TypeAlias = Callable[[Any, Any], "Tensor"]

# A recurrence takes one iteration for each degree, and some drivers cut long loops short.
_HIGHEST_DEGREE = 8000


def _numpy_chebyshev(x: Any, n: Any, weight: Any) -> Any:
    x, degree = np.float64(x), np.nan_to_num(n).clip(0, 2.0**31).astype(np.int64)
    square, first, second = (x - 1) * (x + 1), x, np.ones_like(x)
    for place in reversed(range(int(degree.max()).bit_length())):
        first, second = first * first + square * second * second, 2 * first * second
        ahead = degree >> place
        first, second = (
            np.where(ahead == 1, x, np.where(ahead & 1, x * first + square * second, first)),
            np.where(ahead == 1, 1, np.where(ahead & 1, first + x * second, second)),
        )
    total = np.where(weight == 0, first, first + weight * second)
    return np.where(n > -1, np.where(n < 1, 1, total), 0)


def _function(name: str, forward: Callable[..., Tensor], loops: bool) -> Polynomial:
    complaint = f"{name}: the degree can be at most {_HIGHEST_DEGREE}"

    def function(x: Operand, n: Any) -> Tensor:
        of, (points, degree) = all_tensors(x, n, to_float=True)
        if of.is_complex:
            raise unsupported(name, of)
        if loops and not is_tensor(n) and n > _HIGHEST_DEGREE:
            raise RuntimeError(complaint)
        value = cast(forward(points.detach(), degree.detach()), of)
        return provided(~(degree > _HIGHEST_DEGREE), value, complaint) if loops and is_tensor(n) else value

    return function


_CHEBYSHEV = pointwise("chebyshev", _numpy_chebyshev, cost=Cost.HEAVY)
_WEIGHTS: dict[str, Callable[[Any], Any]] = {
    "t": lambda x: 0.0,
    "u": lambda x: x,
    "v": lambda x: x - 1,
    "w": lambda x: x + 1,
}


def _chebyshev(kind: str, shifted: bool = False) -> Polynomial:
    """T(n) + weight(x) * U(n - 1), on [-1, 1] or shifted to [0, 1]."""

    def plain(x: Tensor, n: Tensor) -> Tensor:
        x = 2 * x - 1 if shifted else x
        value, earlier = (apply(_CHEBYSHEV, x, degree, _WEIGHTS[kind](x)) for degree in (n, n - 2))
        # PyTorch's recurrence meets inf - inf two degrees after it overflows.
        return value.masked_fill(earlier.isinf(), math.nan)

    return _function(f"{'shifted_' * shifted}chebyshev_polynomial_{kind}", plain, loops=False)


def _recurrence(family: str, kind: str, step: Callable[..., Any]) -> Polynomial:
    """`step(x, k, last, before)` gives degree k + 1 from degrees k and k - 1."""

    def numpy(x: Any, n: Any) -> Any:
        x, degree = np.float64(x), np.trunc(n)
        before, last, value = 0.0, 1.0, np.where(degree == 0, 1.0, 0.0)
        for k in range(int(np.nan_to_num(degree).clip(0, _HIGHEST_DEGREE).max())):
            before, last = last, step(x, k, last, before)
            value = np.where(degree == k + 1, last, value)
        return value

    primitive = pointwise(f"{family}_{kind}", numpy, cost=Cost.LOOPING)
    return _function(f"{family}_polynomial_{kind}", lambda x, n: apply(primitive, x, n), loops=True)


_chebyshev_polynomial_t = _chebyshev("t")


@export("torch.special", out=True)
def chebyshev_polynomial_t(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Chebyshev's polynomial T of degree n."""
    return _chebyshev_polynomial_t(x, n)


_chebyshev_polynomial_u = _chebyshev("u")


@export("torch.special", out=True)
def chebyshev_polynomial_u(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Chebyshev's polynomial U of degree n."""
    return _chebyshev_polynomial_u(x, n)


_chebyshev_polynomial_v = _chebyshev("v")


@export("torch.special", out=True)
def chebyshev_polynomial_v(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Chebyshev's polynomial V of degree n."""
    return _chebyshev_polynomial_v(x, n)


_chebyshev_polynomial_w = _chebyshev("w")


@export("torch.special", out=True)
def chebyshev_polynomial_w(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Chebyshev's polynomial W of degree n."""
    return _chebyshev_polynomial_w(x, n)


_shifted_chebyshev_polynomial_t = _chebyshev("t", shifted=True)


@export("torch.special", out=True)
def shifted_chebyshev_polynomial_t(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Chebyshev's polynomial T of degree n, at 2x - 1."""
    return _shifted_chebyshev_polynomial_t(x, n)


_shifted_chebyshev_polynomial_u = _chebyshev("u", shifted=True)


@export("torch.special", out=True)
def shifted_chebyshev_polynomial_u(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Chebyshev's polynomial U of degree n, at 2x - 1."""
    return _shifted_chebyshev_polynomial_u(x, n)


_shifted_chebyshev_polynomial_v = _chebyshev("v", shifted=True)


@export("torch.special", out=True)
def shifted_chebyshev_polynomial_v(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Chebyshev's polynomial V of degree n, at 2x - 1."""
    return _shifted_chebyshev_polynomial_v(x, n)


_shifted_chebyshev_polynomial_w = _chebyshev("w", shifted=True)


@export("torch.special", out=True)
def shifted_chebyshev_polynomial_w(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Chebyshev's polynomial W of degree n, at 2x - 1."""
    return _shifted_chebyshev_polynomial_w(x, n)


_hermite_polynomial_h = _recurrence("hermite", "h", lambda x, k, last, before: 2 * (x * last - k * before))


@export("torch.special", out=True)
def hermite_polynomial_h(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Hermite's polynomial H of degree n, up to 8000."""
    return _hermite_polynomial_h(x, n)


_hermite_polynomial_he = _recurrence("hermite", "he", lambda x, k, last, before: x * last - k * before)


@export("torch.special", out=True)
def hermite_polynomial_he(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Hermite's polynomial He of degree n, up to 8000."""
    return _hermite_polynomial_he(x, n)


_laguerre_polynomial_l = _recurrence(
    "laguerre", "l", lambda x, k, last, before: ((2 * k + 1 - x) * last - k * before) / (k + 1)
)


@export("torch.special", out=True)
def laguerre_polynomial_l(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Laguerre's polynomial L of degree n, up to 8000."""
    return _laguerre_polynomial_l(x, n)


_legendre_polynomial_p = _recurrence(
    "legendre", "p", lambda x, k, last, before: ((2 * k + 1) * x * last - k * before) / (k + 1)
)


@export("torch.special", out=True)
def legendre_polynomial_p(x: Operand, n: Operand) -> Tensor:
    """Elementwise: Legendre's polynomial P of degree n, up to 8000."""
    return _legendre_polynomial_p(x, n)
