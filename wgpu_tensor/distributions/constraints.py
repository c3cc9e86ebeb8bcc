"""The sets in which parameters and values must lie, as in `torch.distributions.constraints`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .._graph.dtypes import finfo
from .._tensor import Tensor
from ..linalg import cholesky_ex

# fmt: off
__all__ = [
    "Constraint", "boolean", "dependent", "dependent_property", "greater_than", "greater_than_eq",
    "half_open_interval", "independent", "integer_interval", "interval", "is_dependent", "less_than",
    "lower_cholesky", "lower_triangular", "multinomial", "nonnegative", "nonnegative_integer", "one_hot",
    "positive", "positive_definite", "positive_integer", "real", "real_vector", "simplex", "square",
    "symmetric", "unit_interval",
]
# fmt: on


class Constraint:
    """A set of events, each of which takes up the last `event_dim` dims of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each event lies in the set."""
        raise NotImplementedError(f"{type(self).__name__} does not define check()")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={each}' for name, each in vars(self).items())})"


class _Named(Constraint):
    """A set without parameters. Its name is that of its global here, which is all that a copy needs."""

    def __init__(
        self, name: str, test: Callable[[Tensor], Tensor], event_dim: int = 0, is_discrete: bool = False
    ) -> None:
        self._name, self._test, self.event_dim, self.is_discrete = name, test, event_dim, is_discrete

    def check(self, value: Tensor) -> Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> str:
        return self._name


class _Dependent(Constraint):
    """Stands for a set that other parameters decide. It is never checked."""

    def __init__(self, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, *, is_discrete: bool = False, event_dim: int = 0) -> Constraint:
        return _Dependent(is_discrete=is_discrete, event_dim=event_dim)

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint cannot be checked without its distribution")


class dependent_property(property, _Dependent):
    """A property that gives a constraint, and counts as `dependent` when read from the class."""

    def __init__(
        self, fn: Callable[[Any], Any] | None = None, *, is_discrete: bool = False, event_dim: int = 0
    ) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, is_discrete=is_discrete, event_dim=event_dim)

    def __call__(self, fn: Callable[[Any], Any]) -> dependent_property:  # type: ignore[override]
        return dependent_property(fn, is_discrete=self.is_discrete, event_dim=self.event_dim)


def is_dependent(constraint: object) -> bool:
    """Whether a constraint stands for a set that other parameters decide, and so cannot be checked."""
    return isinstance(constraint, _Dependent)


class independent(Constraint):
    """Takes more dims as one event, all of which must meet `base_constraint`."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint, self.reinterpreted_batch_ndims = base_constraint, reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"an event has {self.event_dim} dims, but the value has only {value.ndim}")
        each, dims = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        return each.flatten(-dims).all(-1) if dims else each


class greater_than(Constraint):
    """The numbers above `lower_bound`."""

    def __init__(self, lower_bound: Tensor | float) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class greater_than_eq(greater_than):
    """The numbers from `lower_bound` up."""

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class less_than(Constraint):
    """The numbers below `upper_bound`."""

    def __init__(self, upper_bound: Tensor | float) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class interval(Constraint):
    """Both ends included."""

    def __init__(self, lower_bound: Tensor | float, upper_bound: Tensor | float) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class half_open_interval(interval):
    """The upper end left out."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class integer_interval(interval):
    """The whole numbers between two bounds, both included."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        within = super().check(value)
        return within & (value.frac() == 0) if value.dtype.is_floating_point else within


class multinomial(Constraint):
    """Counts along the last dim that sum to at most `upper_bound`."""

    is_discrete = True
    event_dim = 1

    def __init__(self, upper_bound: Tensor | float) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


def _is_on_simplex(value: Tensor) -> Tensor:
    rounding = finfo(value.dtype).eps if value.dtype.is_floating_point else 0
    tolerance = 1e-6 + rounding * math.sqrt(value.shape[-1])
    return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < tolerance)


def _for_each_matrix(value: Tensor, holds: bool) -> Tensor:
    return value.new_full(value.shape[:-2], holds).bool()


def _is_symmetric(value: Tensor) -> Tensor:
    if value.shape[-1] != value.shape[-2]:
        return _for_each_matrix(value, False)
    return value.isclose(value.mT, atol=1e-6).flatten(-2).all(-1)


def _is_positive_definite(value: Tensor) -> Tensor:
    symmetry = _is_symmetric(value)
    return symmetry & (cholesky_ex(value)[1] == 0) if value.shape[-1] == value.shape[-2] else symmetry


def _is_cholesky_factor(value: Tensor) -> Tensor:
    return lower_triangular.check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


dependent = _Dependent()
boolean = _Named("boolean", lambda value: (value == 0) | (value == 1), is_discrete=True)
real = _Named("real", lambda value: ~value.isnan())
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)
nonnegative_integer = integer_interval(0, math.inf)
positive_integer = integer_interval(1, math.inf)
simplex = _Named("simplex", _is_on_simplex, 1)
one_hot = _Named("one_hot", lambda value: boolean.check(value).all(-1) & (value.sum(-1) == 1), 1, True)
square = _Named("square", lambda value: _for_each_matrix(value, value.shape[-1] == value.shape[-2]), 2)
symmetric = _Named("symmetric", _is_symmetric, 2)
positive_definite = _Named("positive_definite", _is_positive_definite, 2)
lower_triangular = _Named("lower_triangular", lambda value: (value.tril() == value).flatten(-2).all(-1), 2)
lower_cholesky = _Named("lower_cholesky", _is_cholesky_factor, 2)
