"""The Bernoulli distribution."""

from __future__ import annotations

import math

from .._graph.layout import Size
from .._tensor import Tensor
from . import constraints
from ._chances import WithChance

__all__ = ["Bernoulli"]


class Bernoulli(WithChance):
    """1 with chance `probs`, or `sigmoid(logits)`, and otherwise 0."""

    support = constraints.boolean
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def entropy(self) -> Tensor:
        return -self._log_prob(self.probs)

    def _events(self) -> Tensor:
        return self.probs.new_tensor([0, 1])

    def _draw(self, shape: Size) -> Tensor:
        return self.probs.expand(shape).bernoulli()

    def _log_prob(self, value: Tensor) -> Tensor:
        ones = value.to(self.logits.dtype)
        return self._log_prob_of_trials(ones, 1 - ones)
