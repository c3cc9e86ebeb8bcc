"""The negative binomial distribution."""

from __future__ import annotations

from typing import ClassVar

from .._graph.layout import Size
from .._ops.random.sampling import poisson
from .._tensor import Tensor
from . import constraints
from ._chances import WithChance
from .gamma import log_of_gamma_draws

__all__ = ["NegativeBinomial"]


class NegativeBinomial(WithChance):
    """The count of successes before `total_count` failures, which need not be a whole number."""

    arg_constraints: ClassVar = {
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    total_count: Tensor

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args, total_count=total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp_min(0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def _draw(self, shape: Size) -> Tensor:
        rates = (log_of_gamma_draws(self.total_count.expand(shape)) + self.logits).exp()
        return poisson(rates).to(self.logits.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        trials = self.total_count + value
        orders = trials.lgamma() - (value + 1).lgamma() - self.total_count.lgamma()
        return orders.masked_fill(trials == 0, 0) + self._log_prob_of_trials(value, self.total_count)
