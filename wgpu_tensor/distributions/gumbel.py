"""The Gumbel distribution."""

from __future__ import annotations

import math

import numpy as np

from .._graph.dtypes import finfo
from .._tensor import Tensor
from . import constraints
from ._location_scale import LocationScale
from .distribution import within_support
from .transformed_distribution import TransformedDistribution
from .transforms import AffineTransform, ExpTransform, Transform
from .uniform import Uniform

__all__ = ["Gumbel"]


class Gumbel(LocationScale, TransformedDistribution):
    """The limit of the greatest of many draws from a distribution with an exponential tail."""

    support = constraints.real

    @property
    def base_dist(self) -> Uniform:  # type: ignore[override]
        """The uniform distribution whose draws are transformed. It stops short of 0 and 1."""
        limits = finfo(self.loc.dtype)
        low = self.loc.new_full(self.batch_shape, limits.tiny)
        return Uniform(low, low.new_full((), 1 - limits.eps), validate_args=False)

    @property
    def transforms(self) -> list[Transform]:  # type: ignore[override]
        """What turns a draw from `base_dist` into one of these."""
        log = ExpTransform().inv
        return [log, AffineTransform(0.0, -1.0), log, AffineTransform(self.loc, -self.scale)]

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return (self.scale * math.pi).square() / 6

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + np.euler_gamma)

    @within_support
    def cdf(self, value: Tensor) -> Tensor:
        return (-(-self._standardized(value)).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-self.base_dist.icdf(value).log()).log()

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -z - (-z).exp()
