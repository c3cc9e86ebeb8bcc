"""The base class: shapes, sampling and the checks of arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from .._autograd.grad_mode import no_grad
from .._core import on_one_device
from .._graph.layout import Size
from .._ops.checks import holds_on_cpu, provided
from .._ops.creation import as_tensor
from .._ops.shape import broadcast_tensors
from .._tensor import Tensor


def as_parameters(*given: Any) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype and device of the first float tensor."""
    tensors = [each for each in given if isinstance(each, Tensor)]
    like = next((each for each in tensors if each.dtype.is_floating_point), None)
    converted = [
        each
        if isinstance(each, Tensor)
        else as_tensor(float(each))
        if like is None
        else like.new_full((), each)
        for each in given
    ]
    return broadcast_tensors(*on_one_device(tuple(converted)))


class Distribution:
    """A batch of distributions. A draw has the shape `sample_shape + batch_shape + event_shape`.

    Unless `validate_args` is False, a bad parameter or value raises: ValueError at once on the CPU, and
    RuntimeError on a GPU, when a draw or a `log_prob` is next read.
    """

    has_rsample = False
    _validates_by_default: ClassVar[bool] = True

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        self._validates = self._validates_by_default if validate_args is None else validate_args
        self._valid_on_gpu: Tensor | None = None

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        Distribution._validates_by_default = value

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_shape={self.batch_shape}, event_shape={self.event_shape})"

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

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the chance, of each event in `value`."""
        if not isinstance(value, Tensor):
            raise ValueError(f"log_prob takes a Tensor, not {type(value).__name__}")
        if not self._validates:
            return self._log_prob(value)
        if value.shape[value.ndim - len(self.event_shape) :] != self.event_shape:
            raise ValueError(
                f"a value of shape {tuple(value.shape)} does not end in {tuple(self.event_shape)}"
            )
        supported = self._on_gpu_or_met(self._supports(value.detach()), "values within its support")
        result = self._checked(self._log_prob(value))
        return result if supported is None else provided(supported, result, "")

    def entropy(self) -> Tensor:
        raise NotImplementedError(f"the entropy of {type(self).__name__} is not implemented")

    @property
    def mean(self) -> Tensor:
        raise NotImplementedError(f"the mean of {type(self).__name__} is not implemented")

    @property
    def variance(self) -> Tensor:
        raise NotImplementedError(f"the variance of {type(self).__name__} is not implemented")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def _draw(self, shape: Size) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} cannot be sampled")

    def _log_prob(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"the log_prob of {type(self).__name__} is not implemented")

    def _supports(self, value: Tensor) -> Tensor:
        return ~value.isnan()

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _on_gpu_or_met(self, condition: Tensor, needed: str) -> Tensor | None:
        """Checks a condition on the CPU, and gives back one that only a GPU can check."""
        if not condition.is_cuda and not holds_on_cpu(condition):
            raise ValueError(f"{type(self).__name__} needs {needed}")
        return condition if condition.is_cuda else None

    def _require(self, condition: Tensor, needed: str) -> None:
        if self._validates:
            self._valid_on_gpu = self._on_gpu_or_met(condition, needed)

    def _checked(self, result: Tensor) -> Tensor:
        return result if self._valid_on_gpu is None else provided(self._valid_on_gpu, result, "")
