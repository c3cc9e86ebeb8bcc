"""The inverse of the error function, and the normal distribution's functions that come from both."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..._api.export import export
from ..._core import cast
from ..base.promotion import all_tensors
from ..elementwise.comparison import where
from ..elementwise.series import is_double
from .approximation import approximated

if TYPE_CHECKING:
    from ..._tensor import Tensor

_HALF_ROOT_PI = math.sqrt(math.pi) / 2


def _inverse(inside: Tensor, outside: Tensor) -> Tensor:
    """The y >= 0 with erf(y) = inside and erfc(y) = outside. Whichever is smaller is the more precise."""
    is_central = inside < 0.5
    logarithm = where(is_central, (-inside * inside).log1p(), (outside * (2 - outside)).log())
    # Winitzki's closed form is good to three digits, and each step of Halley's method triples them.
    middle, product = 2 / (math.pi * 0.147) + logarithm / 2, logarithm / -0.147
    y = (product / ((middle * middle + product).sqrt() + middle)).sqrt()
    for _ in range(4 if is_double(inside) else 2):
        step = where(is_central, y.erf() - inside, outside - y.erfc()) * _HALF_ROOT_PI * (y * y).exp()
        y = where(step.isinf(), y, y - step / (1 + y * step))
    return where(outside == 0, math.inf, y)


def _erfinv(x: Tensor) -> Tensor:
    return _inverse(x.abs(), 1 - x.abs()).copysign(x)


def _ndtri(p: Tensor) -> Tensor:
    return (_inverse((2 * p - 1).abs(), 2 * p.minimum(1 - p)) * math.sqrt(2)).copysign(p - 0.5)


_erfinv_op = approximated("erfinv", _erfinv, lambda g, out: g * _HALF_ROOT_PI * (out * out).exp())


@export("torch", "torch.special", out=True)
def erfinv(input: Tensor) -> Tensor:
    """Elementwise: the inverse of `erf`."""
    return _erfinv_op(input)


_ndtri_op = approximated("ndtri", _ndtri, lambda g, out: g * math.sqrt(math.tau) * (out * out / 2).exp())


@export("torch.special", out=True)
def ndtri(input: Tensor) -> Tensor:
    """Elementwise: the inverse of `ndtr`."""
    return _ndtri_op(input)


@export("torch.special", out=True)
def ndtr(input: Tensor) -> Tensor:
    """Elementwise: the chance that a standard normal variable is below `input`."""
    of, (x,) = all_tensors(input, to_float=True)
    return cast((x * -math.sqrt(0.5)).erfc() / 2, of)


def _scaled_erfc(x: Tensor) -> Tensor:
    # Laplace's continued fraction takes over before the product loses digits or overflows.
    start, depth = (6, 24) if is_double(x) else (3, 14)
    fraction = x
    for level in range(depth, 0, -1):
        fraction = x + (level / 2) / fraction
    return where(x < start, (x * x).exp() * x.erfc(), 1 / (math.sqrt(math.pi) * fraction))


def _log_ndtr(x: Tensor) -> Tensor:
    return where(x < -1, (_scaled_erfc(x * -math.sqrt(0.5)) / 2).log() - x * x / 2, (-ndtr(-x)).log1p())


_erfcx = approximated("erfcx", _scaled_erfc, lambda g, x, out: g * (2 * x * out - 1 / _HALF_ROOT_PI))


@export("torch.special", out=True)
def erfcx(input: Tensor) -> Tensor:
    """Elementwise: exp(input ** 2) * erfc(input), without overflow."""
    return _erfcx(input)


_log_ndtr_op = approximated(
    "log_ndtr", _log_ndtr, lambda g, x: g * math.sqrt(2 / math.pi) / erfcx(x * -math.sqrt(0.5))
)


@export("torch.special", out=True)
def log_ndtr(input: Tensor) -> Tensor:
    """Elementwise: log(ndtr(input)), accurate in both tails."""
    return _log_ndtr_op(input)
