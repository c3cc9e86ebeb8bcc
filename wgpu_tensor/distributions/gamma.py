"""The gamma distribution."""

from __future__ import annotations

from .._graph.dtypes import finfo
from .._graph.layout import Size
from .._ops.promotion import widened
from .._tensor import Tensor
from .distribution import Distribution, as_parameters


def log_of_gamma_draws(concentration: Tensor) -> Tensor:
    """Marsaglia and Tsang's method. Eight tries run side by side, and all fail once in 10 ** 10.

    Logarithms, because the draws of a small concentration underflow.
    """
    given = widened(concentration)
    shifted = (given + 2 / 3).unsqueeze(-1)  # drawn for concentration + 1, and scaled back at the end
    tries = (*given.shape, 8)
    noise = given.new_empty(tries).normal_()
    log_cube = 3 * (noise / (9 * shifted).sqrt()).log1p()
    limit = noise.square() / 2 + shifted * (log_cube - log_cube.expm1())
    accepted = -given.new_empty(tries).exponential_() < limit
    first = log_cube.where(accepted, 0).gather(-1, accepted.int().argmax(-1, keepdim=True))
    return (first + shifted.log()).squeeze(-1) - given.new_empty(given.shape).exponential_() / given


class Gamma(Distribution):
    """A density in proportion to x ** (concentration - 1) * exp(-rate * x). It has no `rsample`."""

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = as_parameters(concentration, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)
        self._require((self.concentration > 0) & (self.rate > 0), "concentration > 0 and rate > 0")

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape - self.rate.log() + shape.lgamma() + (1 - shape) * shape.digamma()

    def _draw(self, shape: Size) -> Tensor:
        draws = log_of_gamma_draws(self.concentration.expand(shape)).exp() / self.rate
        return draws.to(self.rate.dtype).clamp_min(finfo(self.rate.dtype).tiny)

    def _log_prob(self, value: Tensor) -> Tensor:
        shape = self.concentration
        return shape * self.rate.log() + (shape - 1).xlogy(value) - self.rate * value - shape.lgamma()

    def _supports(self, value: Tensor) -> Tensor:
        return value >= 0
