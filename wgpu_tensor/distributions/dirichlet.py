"""The Dirichlet distribution."""

from __future__ import annotations

from typing import ClassVar

from .._graph.dtypes import finfo
from .._graph.layout import Size
from .._ops.base.creation import arange
from .._ops.elementwise.comparison import where
from .._tensor import Tensor
from . import constraints
from .distribution import Distribution
from .gamma import log_of_gamma_draws

__all__ = ["Dirichlet"]


class Dirichlet(Distribution):
    """Shares along the last dim that sum to one."""

    arg_constraints: ClassVar = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("Dirichlet takes a concentration with at least one dim")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def mode(self) -> Tensor:
        """Where every concentration is below one, every corner is a mode, and this is the first."""
        excess = (self.concentration - 1).clamp_min(0)
        corner = arange(excess.shape[-1], device=excess.device) == 0
        return where((self.concentration < 1).all(-1, True), corner, excess / excess.sum(-1, True))

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, True) + 1)

    def entropy(self) -> Tensor:
        return self._log_normalizer() - ((self.concentration - 1) * self._mean_logarithm()).sum(-1)

    def _log_normalizer(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_logarithm(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, True).digamma()

    def _draw(self, shape: Size) -> Tensor:
        shares = log_of_gamma_draws(self.concentration.expand(shape)).softmax(-1).to(self.concentration.dtype)
        limits = finfo(shares.dtype)
        return shares.clamp(limits.tiny, 1 - limits.eps / 2)  # the density may be infinite at the ends

    def _log_prob(self, value: Tensor) -> Tensor:
        return (self.concentration - 1).xlogy(value).sum(-1) - self._log_normalizer()
