"""The beta distribution."""

from __future__ import annotations

from typing import ClassVar

from .._graph.layout import Size
from .._ops.shape.join import stack
from .._tensor import Tensor
from . import constraints
from .dirichlet import Dirichlet
from .distribution import Distribution
from .utils import broadcast_all

__all__ = ["Beta"]


class Beta(Distribution):
    """The first share of a `Dirichlet` of two."""

    arg_constraints: ClassVar = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True
    _parts = ("_shares",)

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = pair = broadcast_all(concentration1, concentration0)
        super().__init__(pair[0].shape, validate_args=validate_args)
        self._shares = Dirichlet(stack(pair, -1), validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self._shares.mean[..., 0]

    @property
    def mode(self) -> Tensor:
        return self._shares.mode[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._shares.variance[..., 0]

    def entropy(self) -> Tensor:
        return self._shares.entropy()

    def _mean_logarithm(self) -> Tensor:
        return self._shares._mean_logarithm()[..., 0]

    def _draw(self, shape: Size) -> Tensor:
        return self._shares._draw(Size((*shape, 2)))[..., 0]

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._shares.log_prob(stack([value, 1 - value], -1))
