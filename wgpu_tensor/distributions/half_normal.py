"""The half-normal distribution."""

from __future__ import annotations

import math
from typing import ClassVar

from .._graph.layout import Size
from .._tensor import Tensor
from . import constraints
from .distribution import Distribution, within_support
from .normal import Normal
from .transformed_distribution import TransformedDistribution
from .transforms import AbsTransform, Transform
from .utils import broadcast_all

__all__ = ["HalfNormal"]


class HalfNormal(TransformedDistribution):
    """The size of a normal variable with mean zero and standard deviation `scale`."""

    arg_constraints: ClassVar = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        (self.scale,) = broadcast_all(scale)
        Distribution.__init__(self, self.scale.shape, validate_args=validate_args)

    @property
    def base_dist(self) -> Normal:  # type: ignore[override]
        """The normal distribution whose size this is."""
        return Normal(0.0, self.scale, validate_args=False)

    @property
    def transforms(self) -> list[Transform]:  # type: ignore[override]
        """What turns a draw from `base_dist` into one of these."""
        return [AbsTransform()]

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def mode(self) -> Tensor:
        return self.scale.new_zeros(self.batch_shape)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)

    @within_support
    def cdf(self, value: Tensor) -> Tensor:
        return (value / (self.scale * math.sqrt(2))).erf()

    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * math.sqrt(2) * value.erfinv()

    def _draw(self, shape: Size) -> Tensor:
        return self.base_dist._draw(shape).abs()

    def _log_prob(self, value: Tensor) -> Tensor:
        return (self.base_dist._log_prob(value) + math.log(2)).masked_fill(value < 0, -math.inf)
