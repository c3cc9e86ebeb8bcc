"""The gamma distribution."""

from __future__ import annotations

from typing import ClassVar

from .._core import widened
from .._core.autograd.grad_mode import is_grad_enabled
from .._graph.dtypes import finfo
from .._graph.layout import Size
from .._ops.random.generator import Generator
from .._ops.special.incomplete_gamma import igamma, log_quantile_slope
from .._tensor import Tensor
from . import constraints
from .distribution import Distribution, within_support
from .utils import broadcast_all

__all__ = ["Gamma"]


def log_of_draws(given: Tensor, generator: Generator | None = None) -> Tensor:
    """Marsaglia and Tsang's method. Eight tries run side by side, and all fail once in 10 ** 10."""
    shifted = (given + 2 / 3).unsqueeze(-1)  # drawn for concentration + 1, and scaled back at the end
    tries = (*given.shape, 8)
    noise = given.new_empty(tries).normal_(generator=generator)
    log_cube = 3 * (noise / (9 * shifted).sqrt()).log1p()
    limit = noise.square() / 2 + shifted * (log_cube - log_cube.expm1())
    accepted = -given.new_empty(tries).exponential_(generator=generator) < limit
    first = log_cube.where(accepted, 0).gather(-1, accepted.int().argmax(-1, keepdim=True))
    shrinking = given.new_empty(given.shape).exponential_(generator=generator) / given
    return (first + shifted.log()).squeeze(-1) - shrinking


def log_of_gamma_draws(concentration: Tensor) -> Tensor:
    """Logarithms, because the draws of a small concentration underflow.

    Their first derivative is that of the quantile at which each fell, and the only one that they have.
    """
    given = widened(concentration)
    fixed = given.detach()
    draws = log_of_draws(fixed)
    if not is_grad_enabled():
        return draws
    return draws + (given - fixed) * log_quantile_slope(fixed, draws).nan_to_num()


class Gamma(Distribution):
    """A density in proportion to x ** (concentration - 1) * exp(-rate * x)."""

    arg_constraints: ClassVar = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).clamp_min(0) / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape - self.rate.log() + shape.lgamma() + (1 - shape) * shape.digamma()

    @within_support
    def cdf(self, value: Tensor) -> Tensor:
        return igamma(self.concentration, self.rate * value)

    def _mean_logarithm(self) -> Tensor:
        return self.concentration.digamma() - self.rate.log()

    def _draw(self, shape: Size) -> Tensor:
        draws = log_of_gamma_draws(self.concentration.expand(shape)).exp() / self.rate
        return draws.to(self.rate.dtype).clamp_min(finfo(self.rate.dtype).tiny)

    def _log_prob(self, value: Tensor) -> Tensor:
        shape = self.concentration
        return shape * self.rate.log() + (shape - 1).xlogy(value) - self.rate * value - shape.lgamma()
