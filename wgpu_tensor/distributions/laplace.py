"""The Laplace distribution."""

from __future__ import annotations

import math

from .._ops.elementwise.comparison import where
from .._tensor import Tensor
from ._location_scale import LocationScale
from .distribution import within_support

__all__ = ["Laplace"]


class Laplace(LocationScale):
    """A density in proportion to exp(-|x - loc| / scale)."""

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()

    @within_support
    def cdf(self, value: Tensor) -> Tensor:
        z = self._standardized(value)
        tail = where(z < 0, z, -z).exp() / 2
        return where(z < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        depth = (2 * where(value < 0.5, value, 1 - value)).log()
        return self.loc + self.scale * where(value < 0.5, depth, -depth)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -z.abs() - math.log(2)
