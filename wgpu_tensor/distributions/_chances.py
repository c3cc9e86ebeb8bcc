"""The bases of the distributions that take either `probs` or `logits`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from .._graph.layout import Size
from .._tensor import Tensor
from . import constraints
from ._formulas import softplus, weighted
from .distribution import Distribution
from .utils import broadcast_all, lazy_property, logits_to_probs, probs_to_logits


def _probs_or_logits(owner: object, probs: Any, logits: Any) -> Any:
    if (probs is None) == (logits is None):
        raise ValueError(f"{type(owner).__name__} takes either probs or logits")
    return logits if probs is None else probs


class WithChance(Distribution):
    """Made of trials that succeed with chance `probs`, or `sigmoid(logits)`."""

    arg_constraints: ClassVar = {"probs": constraints.unit_interval, "logits": constraints.real}

    def __init__(
        self,
        probs: Tensor | float | None,
        logits: Tensor | float | None,
        validate_args: bool | None,
        **others: Tensor | float,
    ) -> None:
        given, *rest = broadcast_all(_probs_or_logits(self, probs, logits), *others.values())
        self._is_logits = probs is None
        for name, parameter in zip(
            ["logits" if probs is None else "probs", *others], [given, *rest], strict=True
        ):
            setattr(self, name, parameter.to(given.dtype))
        super().__init__(given.shape, validate_args=validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The chance that one trial succeeds."""
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of the odds that one trial succeeds."""
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self.batch_shape

    def _log_prob_of_trials(self, successes: Tensor, failures: Tensor) -> Tensor:
        """The log-probability of one particular sequence of trials with these counts."""
        return -weighted(successes, softplus(-self.logits)) - weighted(failures, softplus(self.logits))


class WithClassChances(Distribution):
    """Made of choices along the last dim, in proportion to `probs` or to `exp(logits)`."""

    arg_constraints: ClassVar = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _draws_are_vectors = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        given = _probs_or_logits(self, probs, logits)
        if not isinstance(given, Tensor) or not given.ndim:
            raise ValueError(f"{type(self).__name__} takes a tensor with at least one dim")
        if probs is None:
            self.logits = given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, True)
        self._classes = given.shape[-1]
        super().__init__(given.shape[:-1], [self._classes] if self._draws_are_vectors else [], validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The chance of each class. They sum to 1 along the last dim."""
        return self.logits.exp()

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of `probs`."""
        return probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`: the batch, then the classes."""
        return Size((*self.batch_shape, self._classes))

    def _categorical_entropy(self) -> Tensor:
        return -weighted(self.probs, self.logits).sum(-1)

    def _sample_classes(self, sample_shape: Sequence[int]) -> Tensor:
        """Samples class indices, of shape `sample_shape + batch_shape`."""
        count = math.prod(sample_shape)
        picks = self.probs.reshape(-1, self._classes).multinomial(max(count, 1), True)
        return picks[:, :count].t().reshape((*sample_shape, *self.batch_shape))
