"""The logarithm of the gamma function, its derivatives, and Hurwitz's zeta function."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._api.export import export
from ..._core import cast
from ..base.conversion import laid_out_after
from ..base.creation import arange
from ..base.promotion import Operand, all_tensors, unsupported
from ..elementwise.comparison import where
from ..elementwise.declare import Unary
from ..elementwise.series import is_double, polynomial
from ..shape.join import stack
from ..shape.views import broadcast_tensors
from .approximation import approximated

if TYPE_CHECKING:
    from ..._tensor import Tensor

_CACHED_ORDERS = 64
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B2, B4...


def _start_and_bernoulli(x: Tensor) -> tuple[int, list[tuple[int, float]]]:
    """From where the asymptotic series are good for this dtype, and their (2k, B2k)."""
    start, terms = (12, 8) if is_double(x) else (6, 4)
    return start, [(2 * k, each) for k, each in enumerate(_BERNOULLI[:terms], 1)]


def _zeta(power: Any, first: Any, direct: int, bernoulli: list[tuple[int, float]]) -> Any:
    """sum((first + j) ** -power) over j >= 0, by Euler and Maclaurin. For tensors or numbers."""
    edge = first + direct
    # The tail is in units of edge ** (1 - power), since edge ** -power may underflow where the sum does not.
    tail, factor = 1 / (power - 1) + 0.5 / edge, power / edge / edge
    for order, number in bernoulli:
        tail = tail + factor * (number / math.factorial(order))
        factor = factor * ((power + order - 1) * (power + order)) / edge / edge
    exponent = -power  # once, since the tape keeps it
    return sum(((first + j) ** exponent for j in reversed(range(direct))), tail * edge ** (1 - power))


@cache
def _taylor_at_two(terms: int) -> list[float]:
    """The coefficients of lgamma(2 + z) / z."""
    bernoulli = [(2 * k, each) for k, each in enumerate(_BERNOULLI, 1)]
    return [1 - np.euler_gamma, *((-1) ** k * _zeta(k, 2.0, 20, bernoulli) / k for k in range(2, terms))]


def _lgamma_near_two(z: Tensor) -> Tensor:
    """lgamma(2 + z), for |z| up to a half."""
    return z * polynomial(z, _taylor_at_two(28 if is_double(z) else 13))


def lgamma_of_one_plus(z: Tensor) -> Tensor:
    """For z > 0. It keeps the digits of a small z that the sum would lose."""
    return where(z < 0.5, _lgamma_near_two(z) - z.log1p(), lgamma(1 + z))


def stirling_series(x: Tensor) -> Tensor:
    """What Stirling's formula for lgamma lacks, for x of at least 12; in float32, 6."""
    _, bernoulli = _start_and_bernoulli(x)
    return polynomial(1 / (x * x), [number / (order * (order - 1)) for order, number in bernoulli]) / x


def _lgamma_of_positive(x: Tensor) -> Tensor:
    start, _ = _start_and_bernoulli(x)
    stirling = (x - 0.5) * (x.log() - 1) + (math.log(math.tau) / 2 - 0.5) + stirling_series(x)
    # Below that, the recurrence leads to within a half of 2. This keeps the zeros at 1 and 2 exact.
    whole = x.round()
    z = x - whole
    factors = where(whole > 2, 2 + z, 1)
    for step in range(3, start):
        factors = where(whole > step, factors * (step + z), factors)
    near = _lgamma_near_two(z) + factors.log()
    near = near - where(whole < 2, z.log1p(), 0) - where(whole < 1, x.log(), 0)
    return where(x < start, near, stirling)


def _angle(x: Tensor) -> Tensor:
    """pi * (x - round(x)): an exact argument reduction."""
    return (x - x.round()) * math.pi


def _lgamma(x: Tensor) -> Tensor:
    size = x.abs()
    positive = _lgamma_of_positive(size)
    reflected = math.log(math.pi) - _angle(x).sin().abs().log() - size.log() - positive
    return where(x.isinf(), math.inf, where(x < 0, reflected, positive))


def _cotangent_derivative(n: int, x: Tensor) -> Tensor:
    """The nth derivative of pi * cot(pi * x), which is a polynomial in the cotangent."""
    coefficients = [0.0, math.pi]
    for _ in range(n):
        slopes = [power * each for power, each in enumerate(coefficients)][1:]
        coefficients = [-math.pi * (a + b) for a, b in zip([*slopes, 0, 0], [0, 0, *slopes], strict=True)]
    return polynomial(1 / _angle(x).tan(), coefficients)


def _digamma(x: Tensor) -> Tensor:
    start, bernoulli = _start_and_bernoulli(x)
    positive = where(x < 0, 1 - x, x)
    edge = positive + start
    series = polynomial(1 / (edge * edge), [0, *(number / order for order, number in bernoulli)])
    value = edge.log() - 0.5 / edge - series - sum(1 / (positive + j) for j in range(1, start)) - 1 / positive
    return where(x < 0, where(x == x.round(), math.nan, value - _cotangent_derivative(0, x)), value)


def _polygamma(n: int, x: Tensor) -> Tensor:
    start, bernoulli = _start_and_bernoulli(x)
    sign = 1 if n % 2 else -1
    value = sign * float(math.factorial(n)) * _zeta(n + 1, where(x < 0, 1 - x, x), start, bernoulli)
    value = where(x < 0, -sign * value - _cotangent_derivative(n, x), value)
    return where(x == math.inf, 0, where((x < 0) & (x == x.round()), sign * math.inf, value))


@lru_cache(_CACHED_ORDERS)
def _derivative(n: int) -> Unary:
    """The nth derivative of `digamma`."""
    return approximated(
        "polygamma" if n else "digamma",
        (lambda x: _polygamma(n, x)) if n else _digamma,
        lambda g, x: g * _derivative(n + 1)(x),
    )


@export("torch", "torch.special", out=True)
def digamma(input: Tensor) -> Tensor:
    """Elementwise: the derivative of `lgamma`."""
    return _derivative(0)(input)


_lgamma_op = approximated("lgamma", _lgamma, lambda g, x: g * digamma(x))


@export(out=True)
def lgamma(input: Tensor) -> Tensor:
    """Elementwise: log|gamma(input)|."""
    return _lgamma_op(input)


@export("torch", "torch.special", out=True)
def polygamma(n: int, input: Tensor) -> Tensor:
    """Elementwise: the `n`th derivative of `digamma`."""
    if n < 0:
        raise RuntimeError(f"polygamma: n cannot be negative, but is {n}")
    return _derivative(n)(input)


@export(out=True)
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """Elementwise: the logarithm of the gamma function of `p` by `p` matrices."""
    if p < 1:
        raise RuntimeError(f"mvlgamma: p must be at least 1, but is {p}")
    of, (x,) = all_tensors(input, to_float=True)
    halves = arange(p, dtype=x.dtype, device=x.device) / 2
    return cast(lgamma(x.unsqueeze(-1) - halves).sum(-1) + p * (p - 1) / 4 * math.log(math.pi), of)


def _zeta_of_positive(power: Tensor, first: Tensor) -> Tensor:
    # At such a power the first term is all that counts, and the corrections would overflow.
    is_steep = power > 50 * (first + 1)
    return where(
        is_steep, first**-power, _zeta(where(is_steep, 2, power), first, *_start_and_bernoulli(first))
    )


@export("torch.special", out=True)
def zeta(input: Operand, other: Operand) -> Tensor:
    """Elementwise: the sum of (other + k) ** -input over k >= 0."""
    of, (power, first) = all_tensors(input, other, to_float=True)
    if of.is_complex:
        raise unsupported("zeta", of)
    power, first = broadcast_tensors(power, first)
    # The terms with a negative base are, but for their sign, the difference of two sums with positive ones.
    is_negative = first < 0
    mirrored = (where(is_negative, each - first, 1) for each in (first.ceil(), 1))
    starts = stack([where(is_negative, first - first.floor(), first), *mirrored])
    ahead, behind, beyond = _zeta_of_positive(power, starts).unbind()
    sign = where(power == power.floor(), 1 - 2 * (power % 2), math.nan).detach()
    value = ahead + where(is_negative, sign, 0) * (behind - beyond)
    at_pole = (power == 1) | ((first <= 0) & (first == first.floor()))
    result = where(power < 1, math.nan, where(at_pole, math.inf, value))
    return laid_out_after(cast(result, of), input, other)
