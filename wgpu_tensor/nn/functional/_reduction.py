"""What all losses share: the `reduction` argument and the precision that they work in."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..._core import widened
from ..._core.mode import autocast_dtype
from ..._graph.dtypes import float64, promote_types
from ..._graph.layout import broadcast_shapes
from ..._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Tensor])


def loss(function: _Function) -> _Function:
    """Works a loss out in float32. Under autocast the result stays there."""

    def widen(value: Any) -> Any:
        return widened(value) if isinstance(value, Tensor) else value

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Tensor:
        result = function(*map(widen, args), **{name: widen(value) for name, value in kwargs.items()})
        given = (value.dtype for value in (*args, *kwargs.values()) if isinstance(value, Tensor))
        floats = [of for of in given if of.is_floating_point]
        if autocast_dtype(result) is not None or not floats:
            return result
        return result.to(functools.reduce(promote_types, floats))

    return cast(_Function, call)


def never_double_for(*names: str) -> Callable[[_Function], _Function]:
    """Names the arguments of a loss that PyTorch leaves out when it promotes the result to float64."""

    def decorate(function: _Function) -> _Function:
        order = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Tensor:
            given = [*zip(order, args, strict=False), *kwargs.items()]
            doubles = [name for name, value in given if isinstance(value, Tensor) and value.dtype is float64]
            if not doubles or not set(doubles) <= set(names):
                return function(*args, **kwargs)
            return function(**{name: value.float() if name in doubles else value for name, value in given})

        return cast(_Function, call)

    return decorate


def check_broadcasts_to(name: str, input: Tensor, **others: Tensor | None) -> None:
    """Refuses an operand that would make more losses than `input` has elements."""
    for key, other in others.items():
        if other is not None and broadcast_shapes(input.shape, other.shape) != input.shape:
            raise RuntimeError(
                f"{name}: a {key} of shape {tuple(other.shape)} does not broadcast to {tuple(input.shape)}"
            )


def chosen_reduction(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> str:
    """`reduction`, unless the two flags that it replaced are given."""
    if size_average is None and reduce is None:
        return reduction
    reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    warnings.warn(f"size_average and reduce are deprecated. Pass reduction={reduction!r}.", stacklevel=4)
    return reduction


def reduced(
    losses: Tensor,
    reduction: str,
    size_average: bool | None = None,
    reduce: bool | None = None,
    weights: Tensor | None = None,
) -> Tensor:
    """Applies a reduction. Given `weights`, the mean divides by their sum."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if reduction == "mean":
        return losses.mean() if weights is None else losses.sum() / weights.sum()
    raise ValueError(f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
