"""The normal distribution."""

from __future__ import annotations

import math

from .._graph.layout import Size, contiguous_format
from .._ops.error_function import ndtr, ndtri
from .._ops.random import randn_like
from .._tensor import Tensor
from .distribution import Distribution, as_parameters

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(Distribution):
    """The bell curve with mean `loc` and standard deviation `scale`."""

    has_rsample = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = as_parameters(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)
        self._require((self.scale > 0) & ~self.loc.isnan(), "scale > 0, and a loc that is not NaN")

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def entropy(self) -> Tensor:
        return self.scale.log() + (_LOG_ROOT_TAU + 0.5)

    def cdf(self, value: Tensor) -> Tensor:
        return ndtr((value - self.loc) / self.scale)

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * ndtri(value)

    def _draw(self, shape: Size) -> Tensor:
        return self.loc + self.scale * randn_like(self.loc.expand(shape), memory_format=contiguous_format)

    def _log_prob(self, value: Tensor) -> Tensor:
        return ((value - self.loc) / self.scale).square() / -2 - self.scale.log() - _LOG_ROOT_TAU
