"""Distributions over a finite set of classes."""

from __future__ import annotations

import math

from .._graph.dtypes import finfo
from .._graph.layout import Size
from .._ops.creation import arange
from .._tensor import Tensor
from .distribution import Distribution, as_parameters


class Categorical(Distribution):
    """An index along the last dim, in proportion to `probs` or to `exp(logits)`."""

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        given = logits if probs is None else probs
        if given is None or not given.ndim or (probs is not None and logits is not None):
            raise ValueError("Categorical takes either probs or logits, with at least one dim")
        super().__init__(given.shape[:-1], validate_args=validate_args)
        if probs is None:
            self.logits = given.log_softmax(-1)
            self.probs = self.logits.exp()
        else:
            self.probs = given / given.sum(-1, True)
            eps = finfo(self.probs.dtype).eps
            self.logits = self.probs.clamp(eps, 1 - eps).log()
        self._require(self.probs >= 0, "chances that are not negative, NaN or all zero")

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.masked_fill(self.logits == -math.inf, 0)).sum(-1)

    def _draw(self, shape: Size) -> Tensor:
        classes = self.probs.shape[-1]
        picks = self.probs.reshape(-1, classes).multinomial(
            math.prod(shape) // math.prod(self.batch_shape), True
        )
        return picks.t().reshape(shape)

    def _log_prob(self, value: Tensor) -> Tensor:
        index, logits = as_parameters(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, index[..., :1]).squeeze(-1)

    def _supports(self, value: Tensor) -> Tensor:
        return (value >= 0) & (value < self.probs.shape[-1]) & (value == value.long())


class OneHotCategorical(Distribution):
    """`Categorical`, with each draw as a vector that is 1 at its class."""

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._classes = Categorical(probs, logits, validate_args)
        self.probs, self.logits = self._classes.probs, self._classes.logits
        super().__init__(self.probs.shape[:-1], self.probs.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def entropy(self) -> Tensor:
        return self._classes.entropy()

    def _draw(self, shape: Size) -> Tensor:
        picks = self._classes.sample(shape[: -self.probs.ndim])
        return (picks.unsqueeze(-1) == arange(shape[-1], device=picks.device)).to(self.probs.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._classes.log_prob(value.argmax(-1))

    def _supports(self, value: Tensor) -> Tensor:
        return ((value == 0) | (value == 1)) & (value.sum(-1, True) == 1)
