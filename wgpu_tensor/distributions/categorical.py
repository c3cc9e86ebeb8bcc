"""Distributions over a finite set of classes."""

from __future__ import annotations

import math

from .._graph.layout import Size
from .._ops.base.creation import arange, eye
from .._tensor import Tensor
from . import constraints
from ._chances import WithClassChances
from .constraints import Constraint
from .utils import broadcast_all

__all__ = ["Categorical", "OneHotCategorical", "OneHotCategoricalStraightThrough"]


class Categorical(WithClassChances):
    """An index along the last dim, in proportion to `probs` or to `exp(logits)`."""

    has_enumerate_support = True
    _draws_are_vectors = False

    @property
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._classes - 1)

    @property
    def mean(self) -> Tensor:
        """NaN, as classes have no order."""
        return self.probs.new_full(self.batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def entropy(self) -> Tensor:
        return self._categorical_entropy()

    def _events(self) -> Tensor:
        return arange(self._classes, device=self.probs.device)

    def _draw(self, shape: Size) -> Tensor:
        return self._sample_classes(self._sample_shape(shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        return _logit_of(value, self.logits)


def _logit_of(choice: Tensor, logits: Tensor) -> Tensor:
    index, logits = broadcast_all(choice.long().unsqueeze(-1), logits)
    return logits.gather(-1, index[..., :1]).squeeze(-1)


class OneHotCategorical(WithClassChances):
    """`Categorical`, with each draw as a vector that is 1 at its class."""

    support = constraints.one_hot
    has_enumerate_support = True

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self.probs.argmax(-1))

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def entropy(self) -> Tensor:
        return self._categorical_entropy()

    def _one_hot(self, choice: Tensor) -> Tensor:
        return (choice.unsqueeze(-1) == arange(self._classes, device=choice.device)).to(self.probs.dtype)

    def _events(self) -> Tensor:
        return eye(self._classes, dtype=self.probs.dtype, device=self.probs.device)

    def _draw(self, shape: Size) -> Tensor:
        return self._one_hot(self._sample_classes(self._sample_shape(shape)))

    def _log_prob(self, value: Tensor) -> Tensor:
        return _logit_of(value.argmax(-1), self.logits)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical`, whose `rsample` has the gradient of `probs`."""

    has_rsample = True

    def _draw(self, shape: Size) -> Tensor:
        return super()._draw(shape) + (self.probs - self.probs.detach())
