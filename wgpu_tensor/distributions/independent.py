"""Treats dims of a batch as one event."""

from __future__ import annotations

from collections.abc import Sequence

from .._tensor import Tensor
from ._formulas import sum_of_last, with_event_dim
from .constraints import Constraint
from .distribution import Distribution

__all__ = ["Independent"]


class Independent(Distribution):
    """Sums the `log_prob` and the entropy of a distribution over its last batch dims."""

    _parts = ("base_dist",)

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch = base_distribution.batch_shape
        kept = len(batch) - reinterpreted_batch_ndims
        if not 0 <= kept <= len(batch):
            raise ValueError(f"Independent cannot take {reinterpreted_batch_ndims} dims of {tuple(batch)}")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample
        super().__init__(batch[:kept], (*batch[kept:], *base_distribution.event_shape), validate_args)

    @property
    def support(self) -> Constraint:
        return with_event_dim(self.base_dist.support, len(self.event_shape))

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._summed(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        return self._summed(self.base_dist.entropy())

    def _summed(self, values: Tensor) -> Tensor:
        return sum_of_last(values, self.reinterpreted_batch_ndims)
