"""Mixtures of distributions of one class."""

from __future__ import annotations

from .._graph.layout import Size
from .._ops.shape.views import broadcast_shapes
from .._tensor import Tensor
from .categorical import Categorical
from .constraints import Constraint
from .distribution import Distribution

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """A draw from one of the components along their last batch dim, which a `Categorical` chooses."""

    _parts = ("mixture_distribution", "component_distribution")

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(
            component_distribution, Distribution
        ):
            raise ValueError("MixtureSameFamily takes a Categorical, and a Distribution of the components")
        weights, components = mixture_distribution.param_shape, component_distribution.batch_shape
        sizes = zip(reversed(weights), reversed(components), strict=False)
        if weights[-1:] != components[-1:] or any(1 not in pair and pair[0] != pair[1] for pair in sizes):
            raise ValueError(
                f"weights of shape {tuple(weights)} do not fit components of shape {tuple(components)}"
            )
        shape = broadcast_shapes(weights, components)
        self.mixture_distribution = (
            mixture_distribution if weights == shape else mixture_distribution.expand(shape[:-1])
        )
        self.component_distribution = (
            component_distribution if components == shape else component_distribution.expand(shape)
        )
        super().__init__(shape[:-1], component_distribution.event_shape, validate_args)
        self._dim = -1 - len(self.event_shape)  # of the components, in one of their draws

    @property
    def support(self) -> Constraint:
        return _OfComponents(self.component_distribution.support)

    @property
    def mean(self) -> Tensor:
        return self._averaged(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        offsets = self.component_distribution.mean - self.mean.unsqueeze(self._dim)
        return self._averaged(self.component_distribution.variance + offsets.square())

    def cdf(self, value: Tensor) -> Tensor:
        return self._averaged(self.component_distribution.cdf(value.unsqueeze(self._dim)))

    def _over_events(self, tensor: Tensor) -> Tensor:
        return tensor[(..., *[None] * len(self.event_shape))]

    def _averaged(self, of_components: Tensor) -> Tensor:
        return (self._over_events(self.mixture_distribution.probs) * of_components).sum(self._dim)

    def _draw(self, shape: Size) -> Tensor:
        sample_shape = self._sample_shape(shape)
        index = self._over_events(self.mixture_distribution.sample(sample_shape)).expand(shape)
        candidates = self.component_distribution.sample(sample_shape)
        return candidates.gather(self._dim, index.unsqueeze(self._dim)).squeeze(self._dim)

    def _log_prob(self, value: Tensor) -> Tensor:
        of_components = self.component_distribution.log_prob(value.unsqueeze(self._dim))
        return (of_components + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)


class _OfComponents(Constraint):
    """The events that every component supports."""

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)
