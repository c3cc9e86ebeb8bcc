"""The Poisson distribution."""

from __future__ import annotations

from .._graph.layout import Size
from .._ops.sampling import poisson
from .._tensor import Tensor
from .distribution import Distribution, as_parameters


class Poisson(Distribution):
    """The count of events that come `rate` times on average."""

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = as_parameters(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)
        self._require(self.rate >= 0, "rate >= 0")

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate

    def _draw(self, shape: Size) -> Tensor:
        return poisson(self.rate.expand(shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        return value.xlogy(self.rate) - self.rate - (value + 1).lgamma()

    def _supports(self, value: Tensor) -> Tensor:
        return (value >= 0) & (value == value.floor())
