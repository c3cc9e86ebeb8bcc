"""The base of the distributions that shift and stretch a standard one."""

from __future__ import annotations

from typing import ClassVar

from .._graph.layout import Size
from .._ops.base.promotion import result_type
from .._ops.random.sampling import open_uniform
from .._tensor import Tensor
from . import constraints
from .distribution import Distribution
from .utils import broadcast_all


class LocationScale(Distribution):
    """`loc + scale * z`. A subclass describes z."""

    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    has_rsample = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        Distribution.__init__(self, self.loc.shape, validate_args=validate_args)

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standardized(self, value: Tensor) -> Tensor:
        return (value - self.loc) / self.scale

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _draw(self, shape: Size) -> Tensor:
        chances = open_uniform(self.scale.expand(shape), None).contiguous()
        return self.icdf(chances).to(result_type(self.loc, self.scale))

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._standard_log_prob(self._standardized(value)) - self.scale.log()
