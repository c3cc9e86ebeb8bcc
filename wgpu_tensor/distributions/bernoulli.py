"""The Bernoulli distribution."""

from __future__ import annotations

from .._graph.dtypes import finfo
from .._graph.layout import Size
from .._ops.transcendental import logaddexp
from .._tensor import Tensor
from .distribution import Distribution, as_parameters


class Bernoulli(Distribution):
    """1 with chance `probs`, or `sigmoid(logits)`, and otherwise 0."""

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if (probs is None) == (logits is None):
            raise ValueError("Bernoulli takes either probs or logits")
        (given,) = as_parameters(logits if probs is None else probs)
        super().__init__(given.shape, validate_args=validate_args)
        self._given, self._is_logits = given, probs is None
        self._require(~given.isnan() if probs is None else (given >= 0) & (given <= 1), "chances in [0, 1]")

    @property
    def probs(self) -> Tensor:
        return self._given.sigmoid() if self._is_logits else self._given

    @property
    def logits(self) -> Tensor:
        return self._given if self._is_logits else self._given.logit(finfo(self._given.dtype).eps)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def entropy(self) -> Tensor:
        return -self._log_prob(self.probs)

    def _draw(self, shape: Size) -> Tensor:
        return self.probs.expand(shape).bernoulli()

    def _log_prob(self, value: Tensor) -> Tensor:
        logits = self.logits
        ones, zero = value.to(logits.dtype), logits.new_zeros(())
        return (ones - 1) * logaddexp(zero, logits) - ones * logaddexp(zero, -logits)

    def _supports(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)
