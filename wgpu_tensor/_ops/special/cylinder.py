"""Bessel's functions J, Y and K of orders 0 and 1, the spherical j0, and Airy's Ai.

Each is a power series near zero. Beyond, it is a sinusoid or an exponential, times a smooth factor that is
fitted to Hankel's integral at first use. As in PyTorch, they have no derivatives.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._api.export import export
from ..._core import cast
from ..base.promotion import all_tensors, unsupported
from ..elementwise.comparison import where
from ..elementwise.declare import Unary
from ..elementwise.series import fitted, is_double, polynomial

if TYPE_CHECKING:
    from ..._tensor import Tensor

# Where each series ends, since its terms begin to cancel.
_WAVE_START, _DECAY_START = 3, 1


def _hankel_factor(order: float, w: Any) -> Any:
    """The mean of (1 + w * u / 2) ** (order - 1/2) over u from a gamma distribution of shape order + 1/2."""
    u = np.exp(np.arange(-80, 4, 1 / 8))  # in log(u), the trapezoid rule converges geometrically
    weights = u ** (order + 0.5) * np.exp(-u)
    return ((1 + w[:, None] * u / 2) ** (order - 0.5) * weights).sum(-1) / weights.sum()


@cache
def _decay_factor(order: float, double: bool) -> list[float]:
    return fitted(lambda t: _hankel_factor(order, (t + 1) / (2 * _DECAY_START)), double)


@cache
def _wave_factor(order: float, phase: float, double: bool) -> list[float]:
    rotation = cmath.exp(1j * (phase - (2 * order + 1) * math.pi / 4))
    return fitted(lambda t: (rotation * _hankel_factor(order, 1j * (t + 1) / (2 * _WAVE_START))).real, double)


def _far_scaled_k(order: float, x: Tensor) -> Tensor:
    factor = polynomial(2 * _DECAY_START / x - 1, _decay_factor(order, is_double(x)))
    return factor * x.rsqrt() * math.sqrt(math.pi / 2)


def _far_wave(order: float, phase: float, x: Tensor) -> Tensor:
    """J cos(phase) - Y sin(phase). The phases are in the factors: subtracting one from x would round it."""
    t, double = 2 * _WAVE_START / x - 1, is_double(x)
    even, odd = (polynomial(t, _wave_factor(order, each, double)) for each in (phase, phase + math.pi / 2))
    return (even * x.cos() + odd * x.sin()) * x.rsqrt() * math.sqrt(2 / math.pi)


def _series(order: int, sign: int, x: Tensor, weight: Callable[[int], float] = lambda k: 1) -> Tensor:
    """That of J for a sign of -1, and of I for 1, with a weight on each term."""
    terms = (10 if sign > 0 else 15) if is_double(x) else (6 if sign > 0 else 9)
    coefficients = [weight(k) / (math.factorial(k) * math.factorial(k + order)) for k in range(terms)]
    total = polynomial(x * x * (sign / 4), coefficients)
    return total * x / 2 if order else total


def _singular_series(order: int, sign: int, x: Tensor) -> Tensor:
    """What Y and K share: log(x / 2) times the series, less the series weighted by digammas."""

    def mean_digamma(k: int) -> float:
        return sum(1 / j for last in (k, k + order) for j in range(1, last + 1)) / 2 - np.euler_gamma

    total = (x.log() - math.log(2)) * _series(order, sign, x) - _series(order, sign, x, mean_digamma)
    return where(x == 0, sign * math.inf, total + sign / x) if order else total


def _j(order: int, x: Tensor) -> Tensor:
    far = _far_wave(order, 0, x.abs())
    return where(x.abs() < _WAVE_START, _series(order, -1, x), far * x.sign() if order else far)


def _y(order: int, x: Tensor) -> Tensor:
    near = _singular_series(order, -1, x) * (2 / math.pi)
    return where(x < _WAVE_START, near, _far_wave(order, -math.pi / 2, x))


def _k(order: int, x: Tensor, scaled: bool = False) -> Tensor:
    near, far = _singular_series(order, 1, x) * (1 if order else -1), _far_scaled_k(order, x)
    near, far = (near * x.exp(), far) if scaled else (near, far * (-x).exp())
    return where(x < _DECAY_START, near, far)


def _airy(x: Tensor) -> Tensor:
    # Ai'' = x Ai leads from the value and the slope at zero to every third coefficient.
    values, slopes = [3 ** (-2 / 3) / math.gamma(2 / 3)], [-(3 ** (-1 / 3)) / math.gamma(1 / 3)]
    for power in range(3, 48 if is_double(x) else 30, 3):
        values.append(values[-1] / (power * (power - 1)))
        slopes.append(slopes[-1] / (power * (power + 1)))
    near = polynomial(x**3, values) + x * polynomial(x**3, slopes)
    root = x.abs().sqrt()
    argument = x.abs() * root / 1.5
    decay = _far_scaled_k(1 / 3, argument) * (-argument).exp() / math.pi
    far = where(x > 0, decay, _far_wave(1 / 3, math.pi / 6, argument)) * root / math.sqrt(3)
    return where(argument < where(x > 0, _DECAY_START, _WAVE_START), near, far)


def _spherical_j0(x: Tensor) -> Tensor:
    return where(x.isinf(), 0, where(x.abs() < 1e-10, 1, x.sin() / x))


def _function(name: str, forward: Callable[[Tensor], Tensor]) -> Unary:
    def function(input: Tensor) -> Tensor:
        of, (x,) = all_tensors(input, to_float=True)
        if of.is_complex:
            raise unsupported(name, of)
        return cast(forward(x.detach()), of)

    return function


_airy_ai = _function("airy_ai", _airy)


@export("torch.special", out=True)
def airy_ai(input: Tensor) -> Tensor:
    """Elementwise: Airy's function Ai."""
    return _airy_ai(input)


_bessel_j0 = _function("bessel_j0", lambda x: _j(0, x))


@export("torch.special", out=True)
def bessel_j0(input: Tensor) -> Tensor:
    """Elementwise: Bessel's function of the first kind, J0."""
    return _bessel_j0(input)


_bessel_j1 = _function("bessel_j1", lambda x: _j(1, x))


@export("torch.special", out=True)
def bessel_j1(input: Tensor) -> Tensor:
    """Elementwise: Bessel's function of the first kind, J1."""
    return _bessel_j1(input)


_bessel_y0 = _function("bessel_y0", lambda x: _y(0, x))


@export("torch.special", out=True)
def bessel_y0(input: Tensor) -> Tensor:
    """Elementwise: Bessel's function of the second kind, Y0."""
    return _bessel_y0(input)


_bessel_y1 = _function("bessel_y1", lambda x: _y(1, x))


@export("torch.special", out=True)
def bessel_y1(input: Tensor) -> Tensor:
    """Elementwise: Bessel's function of the second kind, Y1."""
    return _bessel_y1(input)


_modified_bessel_k0 = _function("modified_bessel_k0", lambda x: _k(0, x))


@export("torch.special", out=True)
def modified_bessel_k0(input: Tensor) -> Tensor:
    """Elementwise: the modified Bessel function K0."""
    return _modified_bessel_k0(input)


_modified_bessel_k1 = _function("modified_bessel_k1", lambda x: _k(1, x))


@export("torch.special", out=True)
def modified_bessel_k1(input: Tensor) -> Tensor:
    """Elementwise: the modified Bessel function K1."""
    return _modified_bessel_k1(input)


_scaled_modified_bessel_k0 = _function("scaled_modified_bessel_k0", lambda x: _k(0, x, scaled=True))


@export("torch.special", out=True)
def scaled_modified_bessel_k0(input: Tensor) -> Tensor:
    """Elementwise: exp(input) * K0(input)."""
    return _scaled_modified_bessel_k0(input)


_scaled_modified_bessel_k1 = _function("scaled_modified_bessel_k1", lambda x: _k(1, x, scaled=True))


@export("torch.special", out=True)
def scaled_modified_bessel_k1(input: Tensor) -> Tensor:
    """Elementwise: exp(input) * K1(input)."""
    return _scaled_modified_bessel_k1(input)


_spherical_bessel_j0 = _function("spherical_bessel_j0", _spherical_j0)


@export("torch.special", out=True)
def spherical_bessel_j0(input: Tensor) -> Tensor:
    """Elementwise: sin(input) / input, or one at zero."""
    return _spherical_bessel_j0(input)
