"""The geometric distribution."""

from __future__ import annotations

from .._core import widened
from .._graph.layout import Size
from .._ops.elementwise.composites import xlog1py
from .._ops.random.sampling import open_uniform
from .._tensor import Tensor
from . import constraints
from ._chances import WithChance

__all__ = ["Geometric"]


class Geometric(WithChance):
    """The count of failures before the first success."""

    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        if not self._is_logits:
            self._require(self.probs > 0, "probs > 0")

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return self.probs.new_zeros(self.batch_shape)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def entropy(self) -> Tensor:
        return -self._log_prob_of_trials(self.probs, 1 - self.probs) / self.probs

    def _draw(self, shape: Size) -> Tensor:
        waits = open_uniform(self.probs.expand(shape), None).log() / (-widened(self.probs)).log1p()
        return waits.floor().to(self.probs.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        return xlog1py(value, -self.probs) + self.probs.log()
