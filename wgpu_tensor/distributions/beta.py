"""The beta distribution."""

from __future__ import annotations

from .._graph.layout import Size
from .._ops.join import stack
from .._tensor import Tensor
from .dirichlet import Dirichlet
from .distribution import Distribution, as_parameters


class Beta(Distribution):
    """The first share of a `Dirichlet` of two. It has no `rsample`."""

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = pair = as_parameters(concentration1, concentration0)
        super().__init__(pair[0].shape, validate_args=validate_args)
        self._shares = Dirichlet(stack(pair, -1), validate_args=False)
        self._require(self._shares.concentration > 0, "concentrations > 0")

    @property
    def mean(self) -> Tensor:
        return self._shares.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._shares.variance[..., 0]

    def entropy(self) -> Tensor:
        return self._shares.entropy()

    def _draw(self, shape: Size) -> Tensor:
        return self._shares._draw(Size((*shape, 2)))[..., 0]

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._shares.log_prob(stack([value, 1 - value], -1))

    def _supports(self, value: Tensor) -> Tensor:
        return (value >= 0) & (value <= 1)
