"""Student's t distribution."""

from __future__ import annotations

import math
from typing import ClassVar

from .._core import widened
from .._graph.layout import Size
from .._ops.elementwise.comparison import where
from .._tensor import Tensor
from . import constraints
from ._location_scale import LocationScale
from .gamma import log_of_gamma_draws
from .utils import broadcast_all

__all__ = ["StudentT"]


class StudentT(LocationScale):
    """A normal variable whose variance is estimated from `df` degrees of freedom."""

    arg_constraints: ClassVar = {"df": constraints.positive, **LocationScale.arg_constraints}

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, loc, scale = broadcast_all(df, loc, scale)
        super().__init__(loc, scale, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / where(self.df > 2, self.df - 2, 1)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return self.scale.log() + self._log_normalizer() + power * (power.digamma() - (self.df / 2).digamma())

    def _log_normalizer(self) -> Tensor:
        return (self.df * math.pi).log() / 2 + (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()

    def _draw(self, shape: Size) -> Tensor:
        half = widened(self.df.expand(shape)) / 2
        z = half.new_empty(shape).normal_() * ((half.log() - log_of_gamma_draws(half)) / 2).exp()
        return self.loc + self.scale * z.to(self.scale.dtype)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return (self.df + 1) / -2 * (z.square() / self.df).log1p() - self._log_normalizer()
