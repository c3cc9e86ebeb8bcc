"""Conversions that distributions share, as in `torch.distributions.utils`."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from .._core import on_one_device
from .._core.autograd.grad_mode import enable_grad
from .._graph.dtypes import finfo
from .._ops.base.sharing import as_tensor
from .._ops.shape.views import broadcast_tensors
from .._tensor import Tensor

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]

_Value = TypeVar("_Value")


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype and device of the first float tensor."""
    if strays := [each for each in values if not isinstance(each, Tensor | numbers.Real)]:
        raise ValueError(f"a parameter must be a Tensor or a number, not {type(strays[0]).__name__}")
    like = next((each for each in values if isinstance(each, Tensor) and each.dtype.is_floating_point), None)

    def converted(value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        return as_tensor(float(value)) if like is None else like.new_full((), value)

    return broadcast_tensors(*on_one_device(tuple(map(converted, values))))


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps chances one rounding step away from 0 and 1, so that their logarithms are finite."""
    eps = finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """`sigmoid` if binary, and otherwise `softmax` along the last dim."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The logarithm of the odds if binary, and otherwise of the chances."""
    return clamp_probs(probs).logit() if is_binary else clamp_probs(probs).log()


class lazy_property(Generic[_Value]):
    """A cached property. It records gradients even if its first use is under `no_grad`."""

    def __init__(self, wrapped: Callable[[Any], _Value]) -> None:
        self._compute, self.__doc__ = wrapped, wrapped.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        with enable_grad():
            value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
