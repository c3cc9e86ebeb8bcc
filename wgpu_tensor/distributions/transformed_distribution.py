"""The distribution of a function of a random variable."""

from __future__ import annotations

from .._graph.layout import Size
from .._tensor import Tensor
from ._formulas import sum_of_last, with_event_dim
from .constraints import Constraint
from .distribution import Distribution
from .independent import Independent
from .transforms import ComposeTransform, Transform

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """Draws from `base_distribution`, passed through each of `transforms` in turn."""

    _parts = ("base_dist",)

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(
            isinstance(each, Transform) for each in self.transforms
        ):
            raise ValueError(f"transforms must be a Transform or a list of them, not {transforms!r}")
        whole, base = ComposeTransform(self.transforms), base_distribution
        given = base._extended_shape()
        if len(given) < whole.domain.event_dim:
            raise ValueError(
                f"the transforms take events of {whole.domain.event_dim} dims, but draws are {tuple(given)}"
            )
        shape = whole.forward_shape(given)
        # Where a transform's parameters widen the batch, each member needs a draw of its own.
        needed = whole.inverse_shape(shape)
        if needed != given:
            base = base.expand(needed[: len(needed) - len(base.event_shape)])
        if whole.domain.event_dim > len(base.event_shape):
            base = Independent(base, whole.domain.event_dim - len(base.event_shape))
        self.base_dist, self.has_rsample = base, base.has_rsample
        batch_dims = len(base.batch_shape)
        super().__init__(shape[:batch_dims], shape[batch_dims:], validate_args)

    @property
    def support(self) -> Constraint:
        if not self.transforms:
            return self.base_dist.support
        return with_event_dim(self.transforms[-1].codomain, len(self.event_shape))

    def cdf(self, value: Tensor) -> Tensor:
        whole = ComposeTransform(self.transforms)
        return _flipped_if_decreasing(self.base_dist.cdf(whole.inv(value)), whole)

    def icdf(self, value: Tensor) -> Tensor:
        whole = ComposeTransform(self.transforms)
        return whole(self.base_dist.icdf(_flipped_if_decreasing(value, whole)))

    def _draw(self, shape: Size) -> Tensor:
        draw = self.base_dist.rsample if self.has_rsample else self.base_dist.sample
        return ComposeTransform(self.transforms)(draw(self._sample_shape(shape)))

    def _log_prob(self, value: Tensor) -> Tensor:
        event_dim, stretch = len(self.event_shape), []
        for transform in reversed(self.transforms):
            source, outer_dims = transform.inv(value), event_dim - transform.codomain.event_dim
            stretch.append(sum_of_last(transform.log_abs_det_jacobian(source, value), outer_dims))
            value, event_dim = source, outer_dims + transform.domain.event_dim
        return self.base_dist.log_prob(value) - sum(stretch)


def _flipped_if_decreasing(chance: Tensor, transform: Transform) -> Tensor:
    sign = transform.sign
    return chance * sign + (1 - sign) / 2
