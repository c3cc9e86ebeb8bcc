"""The Gumbel distribution."""

from __future__ import annotations

import math

import numpy as np

from .._tensor import Tensor
from ._location_scale import LocationScale

__all__ = ["Gumbel"]


class Gumbel(LocationScale):
    """The limit of the greatest of many draws from a distribution with an exponential tail."""

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return (self.scale * math.pi).square() / 6

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + np.euler_gamma)

    def cdf(self, value: Tensor) -> Tensor:
        return (-(-self._standardized(value)).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -z - (-z).exp()
