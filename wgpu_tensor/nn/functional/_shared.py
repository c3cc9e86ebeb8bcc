"""Helpers that several families of functions use: precision, in-place results and argument checks."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from ..._core import narrowed, widened
from ..._graph.dtypes import dtype, int32, int64, is_half
from ..._ops.base.creation import tensor
from ..._tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]  # one for every spatial dim, or one each

_Function = TypeVar("_Function", bound=Callable[..., Tensor])


def rounded_once(function: _Function) -> _Function:
    """Computes a function of a half-precision `input` in float32, and rounds only the result."""

    @functools.wraps(function)
    def call(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if not is_half(input.dtype):
            return function(input, *args, **kwargs)
        return function(widened(input), *args, **kwargs).to(input.dtype)

    return cast(_Function, call)


def in_one_precision(function: _Function) -> _Function:
    """Applies `narrowed` to the arguments of a function whose twin in PyTorch takes a single dtype."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Tensor:
        values = narrowed(*args, *kwargs.values())
        return function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))

    return cast(_Function, call)


def delivered(result: Tensor, input: Tensor, inplace: bool) -> Tensor:
    """`result` in the dtype of `input`, or written into it."""
    return input.copy_(result) if inplace else result.to(input.dtype)


def floating(name: str, input: Tensor) -> Tensor:
    """`input`, widened, for a function that has no meaning for integers."""
    if not input.dtype.is_floating_point:
        raise NotImplementedError(f"{name} needs a floating point tensor, not {input.dtype}")
    return widened(input)


def per_dim(name: str, value: Any, rank: int) -> tuple[int, ...]:
    """An argument given once for all spatial dims, or once for each."""
    values = (value,) if isinstance(value, int) or np.ndim(value) == 0 else tuple(value)
    if len(values) not in (1, rank):
        raise RuntimeError(f"{name} must be one integer or {rank}, not {value}")
    return tuple(map(operator.index, values)) * (rank // len(values))


def check_rank(name: str, input: Tensor, *ranks: int, error: type[Exception] = RuntimeError) -> None:
    if input.ndim not in ranks:
        allowed = " or ".join(f"{rank}D" for rank in ranks)
        raise error(f"{name}: expected {allowed} input, got one of shape {tuple(input.shape)}")


def check_class_dtype(name: str, classes: Tensor, *also: dtype) -> None:
    """PyTorch refuses int32, but that is NumPy's default integer in Pyodide."""
    if classes.dtype not in (int64, int32, *also):
        raise RuntimeError(
            f"{name}: class indices must be int64 or int32, not {classes.dtype}. Convert them with .long()."
        )


def last_dims(count: int) -> tuple[int, ...]:
    return tuple(range(-count, 0))


def per_channel(values: Tensor, input: Tensor) -> Tensor:
    """A vector, shaped to broadcast along dim 1 of `input`."""
    return values.reshape(-1, *[1] * (input.ndim - 2))


def table(values: np.ndarray[Any, Any], beside: Tensor, of: dtype = int64) -> Tensor:
    """Indices or weights that depend on shapes alone, on the device of `beside`."""
    return tensor(values, dtype=of, device=beside.device)


def weighted_taps(
    input: Tensor, dim: int, taps: np.ndarray[Any, Any], weights: np.ndarray[Any, Any]
) -> Tensor:
    """Resamples a negative `dim`: output i is the sum over k of `weights[i, k] * input[taps[i, k]]`."""
    picked = input.index_select(dim, table(taps.ravel(), input)).unflatten(dim, taps.shape)
    return (picked * table(weights.reshape(weights.shape + (1,) * (-dim - 1)), input, input.dtype)).sum(dim)
