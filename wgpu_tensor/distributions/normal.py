"""The normal distribution."""

from __future__ import annotations

import math

from .._graph.layout import Size, contiguous_format
from .._ops.random.generator import randn_like
from .._ops.special.error_function import ndtr, ndtri
from .._tensor import Tensor
from ._location_scale import LocationScale
from .distribution import within_support

__all__ = ["Normal"]

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(LocationScale):
    """The bell curve with mean `loc` and standard deviation `scale`."""

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def entropy(self) -> Tensor:
        return self.scale.log() + (_LOG_ROOT_TAU + 0.5)

    @within_support
    def cdf(self, value: Tensor) -> Tensor:
        return ndtr(self._standardized(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * ndtri(value)

    def _draw(self, shape: Size) -> Tensor:
        return self.loc + self.scale * randn_like(self.loc.expand(shape), memory_format=contiguous_format)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return z.square() / -2 - _LOG_ROOT_TAU
