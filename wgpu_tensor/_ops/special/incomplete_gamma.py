"""The regularized incomplete gamma functions P(a, x) and Q(a, x) = 1 - P(a, x).

Below x = 1 they come from a power series. Above it the smaller one is an integral over u = |log(t / x)|,
whose integrand only falls, so that one Gauss-Legendre rule serves every a and nothing loops.
"""

from __future__ import annotations

import math
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._api.export import export
from ..._core import apply, cast
from ..._graph.primitives import Pointwise
from ..base.conversion import laid_out_after
from ..base.pieces import mapped_in_pieces
from ..base.promotion import all_tensors, unsupported
from ..elementwise.comparison import where
from ..elementwise.series import is_double, polynomial
from .approximation import approximated_pair
from .gamma import digamma, lgamma, lgamma_of_one_plus, stirling_series

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _expm1_minus_linear(u: Tensor) -> Tensor:
    """exp(u) - 1 - u, without cancellation."""
    series = polynomial(u, [1 / math.factorial(k) for k in range(2, 16 if is_double(u) else 9)])
    return where(u.abs() < 0.5, u * u * series, u.expm1() - u)


def _scaled_density(a: Tensor, x: Tensor) -> Tensor:
    """x ** a * exp(-x) / gamma(a). For a large a their logarithms cancel, so they are regrouped."""
    log_ratio = where(x < a / 2, (x / a).log(), ((x - a) / a).log1p())
    regrouped = (-a * _expm1_minus_linear(log_ratio) - stirling_series(a)).exp() * (a / math.tau).sqrt()
    return where(a < (12 if is_double(a) else 6), (a * x.log() - x - lgamma(a + 1)).exp() * a, regrouped)


@cache
def _gauss_legendre(count: int) -> Any:
    """Gauss and Legendre's points and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return np.stack([points + 1, weights]) / 2


def _tail(a: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Values of u, and terms that sum to P or Q, whichever lies away from a, over the scaled density."""
    count, depth = (48, 38) if is_double(x) else (24, 18)
    points, weights = x.new_tensor(_gauss_legendre(count))
    a, x = a.unsqueeze(-1), x.unsqueeze(-1)
    gap = (x - a).abs()
    # Bounds on the u at which the integrand has fallen to exp(-depth).
    upwards = depth / (gap / 2 + (gap / 2).hypot(x.sqrt() * math.sqrt(depth / 2)))
    upwards = upwards.minimum((depth / x + a / x * upwards).log1p())
    middle = gap / 2 - depth / 4
    downwards = depth / (middle + middle.hypot(a.sqrt() * math.sqrt(depth / 2)))
    length = where(x < a, downwards, upwards)
    u = length * points
    return u, length * weights * (-gap * u - x * _expm1_minus_linear(where(x < a, -u, u))).exp()


def _series(a: Tensor, x: Tensor, by_a: bool = False) -> Tensor:
    """P * gamma(a + 1) / x ** a - 1 for x up to 1, or its derivative by a."""
    k = x.new_tensor(range(1, 19 if is_double(x) else 12))
    signed = x.new_tensor([(-1) ** each / math.factorial(each) for each in range(1, len(k) + 1)])
    a = a.unsqueeze(-1)
    return (signed * x.unsqueeze(-1) ** k * (k / (a + k) if by_a else a) / (a + k)).sum(-1)


def _regularized(a: Tensor, x: Tensor, upper: bool) -> Tensor:
    log_lower = a * x.log() - lgamma_of_one_plus(a) + _series(a, x).log1p()
    near = -log_lower.expm1() if upper else log_lower.exp()
    tail = _scaled_density(a, x) * _tail(a, x)[1].sum(-1)
    value = where(x < 1, near, where((x < a) == upper, 1 - tail, tail))
    none_below, all_below = (x == 0) | (a == math.inf), (a == 0) | (x == math.inf)
    value = where(none_below, float(upper), where(all_below, float(not upper), value))
    at_both = ((x == 0) & (a == 0)) | (x.isinf() & a.isinf())
    # As in PyTorch, a limit holds even where the other argument is NaN.
    is_known = (none_below | (x == math.inf) | ((a >= 0) & (x >= 0))) & ~((a < 0) | (x < 0) | at_both)
    return where(is_known, value, math.nan)


def log_quantile_slope(a: Tensor, log_x: Tensor) -> Tensor:
    """How fast log(x) moves with a while P(a, x) stays the same."""
    return mapped_in_pieces(_log_quantile_slope, a, log_x)


def _log_quantile_slope(a: Tensor, log_x: Tensor) -> Tensor:
    x = log_x.exp()
    small, large = x.clamp_max(1), x.clamp_min(1)
    near = (digamma(a + 1) - log_x) * (1 + _series(a, small)) - _series(a, small, by_a=True)
    u, terms = _tail(a, large)
    from_mean = log_x - digamma(a)
    far = (u * terms).sum(-1) + where(large < a, -from_mean, from_mean) * terms.sum(-1)
    return where(x < 1, near * small.exp() / a, far)


def _density(a: Tensor, x: Tensor) -> Tensor:
    inside = where(x == 0, 1, x)
    at_zero = where(a < 1, math.inf, cast(a == 1, a.dtype))
    return where(x == 0, at_zero, _scaled_density(a, inside) / inside)


def _slope_by_a(a: Tensor, x: Tensor) -> Tensor:
    inside = where(x == 0, 1, x)
    return where(x == 0, 0, -_scaled_density(a, inside) * log_quantile_slope(a, inside.log()))


def _declared(name: str, upper: bool) -> Pointwise:
    sign = -1 if upper else 1
    return approximated_pair(
        name,
        lambda a, x: mapped_in_pieces(partial(_regularized, upper=upper), a, x),
        lambda g, x, y: g * sign * _slope_by_a(x, y),
        lambda g, x, y: g * sign * _density(x, y),
    )


_LOWER, _UPPER = _declared("igamma", upper=False), _declared("igammac", upper=True)


def _applied(primitive: Pointwise, input: Tensor, other: Tensor) -> Tensor:
    of, operands = all_tensors(input, other)
    if not of.is_floating_point:
        raise unsupported(primitive.name, of)
    return laid_out_after(cast(apply(primitive, *operands), of), input, other)


@export(out=True)
def igamma(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: the integral of t ** (input - 1) * exp(-t) from 0 to `other`, over gamma(input)."""
    return _applied(_LOWER, input, other)


@export(out=True)
def igammac(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: 1 - igamma(input, other), accurate where that is small."""
    return _applied(_UPPER, input, other)
