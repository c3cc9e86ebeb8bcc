"""The binomial distribution."""

from __future__ import annotations

from typing import ClassVar

from .._graph.layout import Size
from .._ops.base.creation import arange
from .._ops.random.sampling import binomial
from .._tensor import Tensor
from . import constraints
from ._chances import WithChance
from ._formulas import weighted
from .constraints import Constraint

__all__ = ["Binomial"]


class Binomial(WithChance):
    """The count of successes in `total_count` trials."""

    arg_constraints: ClassVar = {"total_count": constraints.nonnegative_integer, **WithChance.arg_constraints}
    has_enumerate_support = True
    total_count: Tensor

    def __init__(
        self,
        total_count: Tensor | float = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args, total_count=total_count)

    @property
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def entropy(self) -> Tensor:
        log_chances = self._log_prob(self.enumerate_support(expand=False))
        return -weighted(log_chances.exp(), log_chances).sum(0)

    def _events(self) -> Tensor:
        least, most = (int(each) for each in self.total_count.aminmax())
        if least != most:
            raise NotImplementedError("Binomial can list its support only if all of total_count is the same")
        return arange(most + 1, dtype=self.total_count.dtype, device=self.total_count.device)

    def _draw(self, shape: Size) -> Tensor:
        return binomial(self.total_count.expand(shape), self.probs.expand(shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - value
        orders = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return orders + self._log_prob_of_trials(value, failures)
