"""The uniform distribution."""

from __future__ import annotations

import math
from typing import ClassVar

from .._graph.layout import Size
from .._tensor import Tensor
from . import constraints
from .constraints import Constraint
from .distribution import Distribution, within_support
from .utils import broadcast_all

__all__ = ["Uniform"]


class Uniform(Distribution):
    """Even over [low, high)."""

    arg_constraints: ClassVar = {"low": constraints.dependent, "high": constraints.dependent}
    has_rsample = True

    def __init__(self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, validate_args=validate_args)
        self._require(self.low < self.high, "low < high")

    @property
    def support(self) -> Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.low.new_full(self.batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

    @within_support
    def cdf(self, value: Tensor) -> Tensor:
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def _draw(self, shape: Size) -> Tensor:
        return self.icdf(self.low.new_empty(shape).uniform_())

    def _log_prob(self, value: Tensor) -> Tensor:
        return ((value >= self.low) & (value < self.high)).to(self.low.dtype).log() - self.entropy()
