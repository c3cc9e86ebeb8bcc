"""Small formulas that distributions and transforms share."""

from __future__ import annotations

from .._ops.elementwise.transcendental import logaddexp
from .._tensor import Tensor
from . import constraints
from .constraints import Constraint


def sum_of_last(values: Tensor, dims: int) -> Tensor:
    return values.flatten(-dims).sum(-1) if dims else values


def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x)), with no threshold."""
    return logaddexp(x, x.new_zeros(()))


def weighted(weight: Tensor, logarithm: Tensor) -> Tensor:
    """The product, in which a weight of zero cancels an infinite logarithm."""
    return weight * logarithm.masked_fill((weight == 0) & logarithm.isinf(), 0)


def with_event_dim(constraint: Constraint, event_dim: int) -> Constraint:
    """The same set, over events of at least `event_dim` dims."""
    missing = event_dim - constraint.event_dim
    return constraints.independent(constraint, missing) if missing > 0 else constraint
