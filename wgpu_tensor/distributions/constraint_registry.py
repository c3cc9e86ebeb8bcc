"""Transforms from unconstrained numbers onto a constraint, for optimizing parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from . import constraints
from .constraints import Constraint
from .transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StickBreakingTransform,
    Transform,
    identity_transform,
)

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

_Factory: TypeAlias = Callable[[Any], Transform]


class ConstraintRegistry:
    """Call it with a constraint to get a transform whose results meet that constraint."""

    def __init__(self) -> None:
        self._factories: dict[Constraint | type, _Factory] = {}

    def register(self, constraint: Constraint | type, factory: _Factory | None = None) -> Any:
        """For one constraint or a class of them. Without a `factory`, it is a decorator."""
        if factory is None:
            return lambda decorated: self.register(constraint, decorated)
        self._factories[constraint] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        factory = self._factories.get(constraint) or self._factories.get(type(constraint))
        if factory is None:
            raise NotImplementedError(f"no transform is registered for {constraint}")
        return factory(constraint)


def _onto_interval(bounds: constraints.interval) -> Transform:
    stretch = AffineTransform(bounds.lower_bound, bounds.upper_bound - bounds.lower_bound)
    return ComposeTransform([SigmoidTransform(), stretch])


def _with_common_transforms() -> ConstraintRegistry:
    registry = ConstraintRegistry()
    registry.register(constraints.real, lambda _: identity_transform)
    registry.register(constraints.unit_interval, lambda _: SigmoidTransform())
    for half_line in (constraints.positive, constraints.nonnegative):
        registry.register(half_line, lambda _: ExpTransform())
    for kind in (constraints.greater_than, constraints.greater_than_eq):
        registry.register(
            kind, lambda given: ComposeTransform([ExpTransform(), AffineTransform(given.lower_bound, 1)])
        )
    registry.register(
        constraints.less_than,
        lambda given: ComposeTransform([ExpTransform(), AffineTransform(given.upper_bound, -1)]),
    )
    registry.register(constraints.interval, _onto_interval)
    registry.register(constraints.half_open_interval, _onto_interval)
    registry.register(
        constraints.independent,
        lambda given: IndependentTransform(registry(given.base_constraint), given.reinterpreted_batch_ndims),
    )
    return registry


biject_to = _with_common_transforms()
biject_to.register(constraints.simplex, lambda _: StickBreakingTransform())

transform_to = _with_common_transforms()
transform_to.register(constraints.simplex, lambda _: SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: LowerCholeskyTransform())
