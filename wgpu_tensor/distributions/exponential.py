"""The exponential distribution."""

from __future__ import annotations

from typing import ClassVar

from .._graph.layout import Size
from .._tensor import Tensor
from . import constraints
from .distribution import Distribution, within_support
from .utils import broadcast_all

__all__ = ["Exponential"]


class Exponential(Distribution):
    """The wait for an event that comes `rate` times in a unit of time."""

    arg_constraints: ClassVar = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.new_zeros(self.batch_shape)

    @property
    def variance(self) -> Tensor:
        return self.rate**-2

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    @within_support
    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def _draw(self, shape: Size) -> Tensor:
        return self.rate.new_empty(shape).exponential_() / self.rate

    def _log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * value
