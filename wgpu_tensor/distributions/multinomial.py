"""The multinomial distribution."""

from __future__ import annotations

import math

from .._graph.dtypes import int32
from .._graph.layout import Size
from .._ops.base.creation import arange
from .._tensor import Tensor
from . import constraints
from ._chances import WithClassChances
from ._formulas import weighted
from .binomial import Binomial
from .constraints import Constraint

__all__ = ["Multinomial"]


class Multinomial(WithClassChances):
    """How often each class comes up in `total_count` draws from a `Categorical`."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(
                f"Multinomial takes an int as total_count, not {type(total_count).__name__}"
            )
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @property
    def support(self) -> Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def entropy(self) -> Tensor:
        counts = arange(self.total_count + 1, dtype=self.probs.dtype, device=self.probs.device)
        marginals = Binomial(self.total_count, self.probs.unsqueeze(-1), validate_args=False)
        repeats = (marginals.log_prob(counts).exp() * (counts + 1).lgamma()).sum((-2, -1))
        return self.total_count * self._categorical_entropy() - math.lgamma(self.total_count + 1) + repeats

    def _draw(self, shape: Size) -> Tensor:
        choices = self._sample_classes((self.total_count, *self._sample_shape(shape))).movedim(0, -1)
        ones = choices.new_ones(choices.shape, dtype=int32)
        return ones.new_zeros(shape).scatter_add(-1, choices, ones).to(self.probs.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        orders = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return orders + weighted(value, self.logits).sum(-1)
