"""Lengths, distances and products of feature vectors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._graph.dtypes import promote_types
from ..._ops import neural
from ..._ops.promotion import widened
from ..._tensor import Tensor
from ._shared import check_rank, floating, rounded_once, table


def normalize(
    input: Tensor, p: float = 2.0, dim: int | Sequence[int] = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Divides by the `p`-norm along `dim`, or by `eps` where that is larger."""
    x = input if input.is_complex() else floating("normalize", input)
    unit = (x / x.norm(p, dim, keepdim=True).clamp(min=eps)).to(input.dtype)
    return unit if out is None else out.resize_(unit.shape).copy_(unit)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A norm below `eps` counts as `eps`."""
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    left, right = (normalize(widened(x).expand(shape), 2, dim, eps) for x in (x1, x2))
    return (left * right).sum(dim).to(promote_types(x1.dtype, x2.dtype))


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dim."""
    of = promote_types(x1.dtype, x2.dtype)
    distance = (widened(x1) - x2 + eps).norm(p, -1, keepdim=keepdim)
    return distance.to(of) if of.is_floating_point else distance


@rounded_once
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The distance between each pair of rows, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    check_rank("pdist", input, 2)
    first, second = (input.index_select(0, table(rows, input)) for rows in np.triu_indices(len(input), 1))
    return (first - second).norm(p, -1)


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output feature k."""
    if input1.shape[:-1] != input2.shape[:-1] or weight.shape[1:] != (input1.shape[-1], input2.shape[-1]):
        raise RuntimeError(
            f"bilinear: inputs of shapes {tuple(input1.shape)} and {tuple(input2.shape)} do not suit "
            f"a weight of shape {tuple(weight.shape)}"
        )
    pairs = input1.unsqueeze(-1) * input2.unsqueeze(-2)
    return neural.linear(pairs.flatten(-2), weight.flatten(1), bias)
