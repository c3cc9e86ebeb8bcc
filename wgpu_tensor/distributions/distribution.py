"""The base class: shapes, sampling and the checks of arguments."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeVar, cast

from .._core.autograd.grad_mode import no_grad
from .._graph.layout import Size
from .._ops.elementwise.checks import holds_on_cpu, provided
from .._tensor import Tensor
from . import constraints
from .constraints import Constraint
from .utils import broadcast_all

__all__ = ["Distribution"]

_Method = TypeVar("_Method", bound=Callable[..., Tensor])


def within_support(method: _Method) -> _Method:
    """Makes a method check its `value` against the support, unless `validate_args` is False."""

    @functools.wraps(method)
    def checking(self: Distribution, value: Any) -> Tensor:
        if not self._validate_args:
            return method(self, value)
        if not isinstance(value, Tensor):
            raise ValueError(f"{method.__name__} takes a Tensor, not {type(value).__name__}")
        supported = self._check_or_defer(self._supports(value), "values within its support")
        result = self._checked(method(self, value))
        return result if supported is None else provided(supported, result, "")

    return cast(_Method, checking)


class Distribution:
    """A batch of distributions. A draw has the shape `sample_shape + batch_shape + event_shape`.

    Unless `validate_args` is False, a bad parameter or value raises: ValueError at once on the CPU, and
    RuntimeError on a GPU, when a draw, a `log_prob` or a `cdf` is next read.
    """

    arg_constraints: ClassVar[dict[str, Constraint]] = {}
    has_rsample = False
    has_enumerate_support = False
    _parts: tuple[str, ...] = ()  # the attributes that hold other distributions over the same batch
    _validates_by_default: ClassVar[bool] = True

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        self._validate_args = self._validates_by_default if validate_args is None else validate_args
        self._valid_on_gpu: Tensor | None = None
        if self._validate_args:
            self._validate_parameters()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets `validate_args` for the distributions that are made later without one."""
        Distribution._validates_by_default = value

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_shape={self.batch_shape}, event_shape={self.event_shape})"

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """The same distributions over a larger batch. The parameters are views."""
        names = [name for name in vars(self) if name in self.arg_constraints or name in self._parts]
        if not names:
            raise NotImplementedError(f"{type(self).__name__} has no arg_constraints to say what to expand")
        expanded = copy.copy(self)
        expanded.batch_shape = Size(batch_shape)
        for name in names:
            value = getattr(self, name)
            shape = value.batch_shape if name in self._parts else value.shape
            setattr(expanded, name, value.expand((*batch_shape, *shape[len(self.batch_shape) :])))
        return expanded

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws with no gradient."""
        with no_grad():
            if self.has_rsample:
                return self.rsample(sample_shape)
            return self._checked(self._draw(self._extended_shape(sample_shape)))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws through which gradients reach the parameters."""
        if not self.has_rsample:
            raise NotImplementedError(f"{type(self).__name__} has no differentiable draws. Use sample().")
        return self._checked(self._draw(self._extended_shape(sample_shape)))

    @within_support
    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the chance, of each event in `value`."""
        if not isinstance(value, Tensor):
            raise ValueError(f"log_prob takes a Tensor, not {type(value).__name__}")
        return self._log_prob(value)

    def cdf(self, value: Tensor) -> Tensor:
        """The chance of a draw of at most `value`."""
        raise NotImplementedError(f"the cdf of {type(self).__name__} is not implemented")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise NotImplementedError(f"the icdf of {type(self).__name__} is not implemented")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible event, along dim 0. The batch dims have size 1 unless `expand`."""
        events = self._events()
        events = events.reshape(len(events), *[1] * len(self.batch_shape), *self.event_shape)
        return events.expand(self._extended_shape([len(events)])) if expand else events

    def perplexity(self) -> Tensor:
        """`exp(entropy())`, of shape `batch_shape`."""
        return self.entropy().exp()

    def entropy(self) -> Tensor:
        """The expected `-log_prob` of a draw, in nats, of shape `batch_shape`."""
        raise NotImplementedError(f"the entropy of {type(self).__name__} is not implemented")

    @property
    def support(self) -> Constraint:
        """The set in which draws lie."""
        return constraints.real

    @property
    def mode(self) -> Tensor:
        """The likeliest draw, of shape `batch_shape + event_shape`."""
        raise NotImplementedError(f"the mode of {type(self).__name__} is not implemented")

    @property
    def mean(self) -> Tensor:
        """The expected draw, of shape `batch_shape + event_shape`."""
        raise NotImplementedError(f"the mean of {type(self).__name__} is not implemented")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from `mean`, for each element of a draw."""
        raise NotImplementedError(f"the variance of {type(self).__name__} is not implemented")

    @property
    def stddev(self) -> Tensor:
        """The square root of `variance`."""
        return self.variance.sqrt()

    def _events(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} cannot list its support")

    def _draw(self, shape: Size) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} cannot be sampled")

    def _log_prob(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"the log_prob of {type(self).__name__} is not implemented")

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _sample_shape(self, extended_shape: Size) -> Sequence[int]:
        return extended_shape[: len(extended_shape) - len(self.batch_shape) - len(self.event_shape)]

    def _validate_parameters(self) -> None:
        for name, constraint in self.arg_constraints.items():
            if name in vars(self) and not constraints.is_dependent(constraint):
                (parameter,) = broadcast_all(getattr(self, name))
                self._require(constraint.check(parameter.detach()), f"{name} that meets {constraint}")

    def _supports(self, value: Tensor) -> Tensor:
        sizes = zip(reversed(value.shape), reversed(self._extended_shape()), strict=False)
        broadcasts = all(given == own or 1 in (given, own) for given, own in sizes)
        if not broadcasts or value.shape[value.ndim - len(self.event_shape) :] != self.event_shape:
            raise ValueError(f"a value of shape {tuple(value.shape)} does not fit {self}")
        return self.support.check(value.detach())

    def _validate_sample(self, value: Tensor) -> None:
        """For subclasses written for PyTorch, which call this. It waits for the GPU."""
        if not self._supports(value).all():
            raise ValueError(f"{type(self).__name__} needs values within its support")

    def _check_or_defer(self, condition: Tensor, needed: str) -> Tensor | None:
        """Checks a CPU condition now. Returns a GPU one unchecked, since reading it would block."""
        if not condition._executor.is_lazy and not holds_on_cpu(condition):
            raise ValueError(f"{type(self).__name__} needs {needed}")
        return condition if condition._executor.is_lazy else None

    def _require(self, condition: Tensor, needed: str) -> None:
        unchecked = self._check_or_defer(condition, needed) if self._validate_args else None
        if unchecked is None:
            return
        earlier = self._valid_on_gpu
        if earlier is not None and earlier.shape != unchecked.shape:
            earlier, unchecked = earlier.all(), unchecked.all()
        self._valid_on_gpu = unchecked if earlier is None else earlier & unchecked

    def _checked(self, result: Tensor) -> Tensor:
        return result if self._valid_on_gpu is None else provided(self._valid_on_gpu, result, "")
