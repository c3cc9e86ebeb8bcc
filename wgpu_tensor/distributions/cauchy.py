"""The Cauchy distribution."""

from __future__ import annotations

import math

from .._tensor import Tensor
from ._location_scale import LocationScale
from .distribution import within_support

__all__ = ["Cauchy"]


class Cauchy(LocationScale):
    """The ratio of two normal variables. It has no mean, and its quartiles lie `scale` from `loc`."""

    @property
    def mean(self) -> Tensor:
        return self.loc.new_full(self.batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.loc.new_full(self.batch_shape, math.inf)

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)

    @within_support
    def cdf(self, value: Tensor) -> Tensor:
        return self._standardized(value).atan() / math.pi + 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * ((value - 0.5) * math.pi).tan()

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -z.square().log1p() - math.log(math.pi)
