"""Sums over sliding windows, whose gradient is such a sum too.

The tape alone would spread the gradient over every window's elements, and scatter those back.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..._core import apply
from ..._core.rules import LINEAR, Rule, batch_in_front
from ..._graph.primitives import Primitive
from ..._tensor import Tensor
from ._padding import Axis, windows
from ._shared import last_dims

_LARGEST_DIRECT_AREA = 32  # a larger window is summed one dim at a time


def _sums(input: Tensor, attrs: Sequence[Axis]) -> Tensor:
    return windows(input, attrs, 0).sum(last_dims(len(attrs)))


def _transposed_sums(g: Tensor, attrs: Sequence[Axis]) -> Tensor:
    """Each element gets the sum over the windows that hold it."""
    rank = len(attrs)
    # Each window's value stands at its last element, and zeros lie between.
    ends = g.new_zeros(
        (*g.shape[:-rank], *(sum(axis.margins) + axis.size + axis.kernel - 1 for axis in attrs))
    )
    ends[
        ...,
        *(
            slice(axis.kernel - 1, axis.kernel + (axis.steps - 1) * axis.stride, axis.stride)
            for axis in attrs
        ),
    ] = g
    reached = ends[..., *(slice(axis.padding, axis.padding + axis.size + axis.kernel - 1) for axis in attrs)]
    sliding = [Axis(axis.size + axis.kernel - 1, axis.kernel, 1, 0, 1, False) for axis in attrs]
    if math.prod(axis.kernel for axis in attrs) <= _LARGEST_DIRECT_AREA:
        return _sums(reached, sliding)
    for dim, axis in enumerate(attrs, g.ndim - rank):
        reached = reached.unfold(dim, axis.kernel, 1).sum(-1)
    return reached


_SUMS: Primitive = Primitive(
    "avg_pool",
    composite=_sums,
    vjp=[Rule(lambda g, attrs: apply(_TRANSPOSED_SUMS, g, attrs=attrs))],
    jvp=LINEAR,
    batch=batch_in_front(),
)
_TRANSPOSED_SUMS: Primitive = Primitive(
    "avg_pool_transpose",
    composite=_transposed_sums,
    vjp=[Rule(lambda g, attrs: apply(_SUMS, g, attrs=attrs))],
    jvp=LINEAR,
    batch=batch_in_front(),
)


def window_sums(input: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Takes (..., *sizes) to (..., *steps). The windows have no dilation."""
    if all(axis.kernel <= axis.stride or axis.steps == 1 for axis in axes):
        return _sums(input, axes)  # with no overlap, the gradient is one write
    return apply(_SUMS, input, attrs=tuple(axes))
