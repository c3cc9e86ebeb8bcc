"""Lengths, distances and products of feature vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..._api.export import export
from ..._core import widened
from ..._graph.dtypes import int32, promote_types
from ..._ops.base.arguments import with_size, wrap_dim
from ..._ops.base.pieces import pairs_up
from ..._ops.nn.bilinear import bilinear_form
from ..._ops.products.einsum import summed_product
from ..._ops.reduction.distances import Metric, cdist, distances
from ..._ops.reduction.folds import inexact
from ..._tensor import Tensor
from ._shared import check_rank, rounded_once, table


@export("torch.nn.functional")
def normalize(
    input: Tensor, p: float = 2.0, dim: int | Sequence[int] = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Divides by the `p`-norm along `dim`, or by `eps` where that is larger."""
    x = widened(inexact("normalize", input))
    unit = (x / x.norm(p, dim, keepdim=True).clamp(min=eps)).to(input.dtype)
    return unit if out is None else out.resize_(unit.shape).copy_(unit)


@export("torch", "torch.nn.functional")
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A norm below `eps` counts as `eps`."""
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    dim = wrap_dim(dim, len(shape))

    def unit(x: Tensor) -> Tensor:
        """Only `dim` is broadcast, so that each vector is scaled once."""
        own = (1,) * (len(shape) - x.ndim) + x.shape
        return normalize(widened(x).expand(with_size(own, dim, shape[dim]) if own else own), 2, dim, eps)

    return summed_product(unit(x1), unit(x2), dim).to(promote_types(x1.dtype, x2.dtype))


@export("torch", "torch.nn.functional")
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dim."""
    of = promote_types(x1.dtype, x2.dtype)
    # `cdist` does not share the gradient among ties, as a norm of infinite order does.
    if pairs_up(x1, x2) and x1.shape[-1] == x2.shape[-1] and of.is_floating_point and math.isfinite(p):
        distance = distances(widened(x1.to(of)), widened(x2.to(of)), Metric(p, eps)).to(of)
        return distance if keepdim else distance.squeeze(-1)
    distance = (widened(x1) - x2 + eps).norm(p, -1, keepdim=keepdim)
    return distance.to(of) if of.is_floating_point else distance


@export("torch", "torch.nn.functional")
@rounded_once
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The distance between each pair of rows, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    check_rank("pdist", input, 2)
    square = cdist(input, input, p, "donot_use_mm_for_euclid_dist")
    first, second = np.triu_indices(len(input), 1)
    return square.flatten().index_select(0, table(first * len(input) + second, input, int32))


@export("torch", "torch.nn.functional")
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output feature k."""
    if input1.shape[:-1] != input2.shape[:-1] or weight.shape[1:] != (input1.shape[-1], input2.shape[-1]):
        raise RuntimeError(
            f"bilinear: inputs of shapes {tuple(input1.shape)} and {tuple(input2.shape)} do not suit "
            f"a weight of shape {tuple(weight.shape)}"
        )
    return bilinear_form(input1, input2, weight, bias)
