"""Declares the elementwise functions that have no shader of their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..._core import cast, widened
from ..._graph.primitives import Pointwise
from ..elementwise.declare import FLOATS, Unary, pointwise, unary

if TYPE_CHECKING:
    from ..._tensor import Tensor


def approximated(name: str, forward: Callable[[Tensor], Tensor], slope: Callable[..., Any]) -> Unary:
    """A function whose value comes from other ops, and whose derivative is exact instead of theirs."""

    def composite(input: Tensor, attrs: None) -> Tensor:
        return cast(forward(widened(input)), input.dtype)

    return unary(pointwise(name, None, slope, composite=composite), FLOATS)


def approximated_pair(name: str, forward: Callable[..., Tensor], *slopes: Callable[..., Any]) -> Pointwise:
    """The primitive of such a function of two tensors, which are of one dtype that is not a half type."""
    return pointwise(name, None, *slopes, composite=lambda input, other, attrs: forward(input, other))
