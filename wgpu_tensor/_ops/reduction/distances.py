"""Distances between vectors, and limits on their norms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._api.export import export
from ..._core import apply, cast, narrowed, widened
from ..._core.mode import changed_mode
from ..._core.rules import BROADCAST, Rule, Spec
from ..._graph.primitives import (
    Primitive,
)
from ..base.arguments import wrap_dim
from ..base.pieces import reduced_in_pieces
from ..base.promotion import in_full_precision
from ..elementwise.comparison import where

if TYPE_CHECKING:
    from ..._tensor import Tensor

# For each of PyTorch's modes, the number of rows above which a product is used.
_PRODUCT_ABOVE = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": -1,
    "donot_use_mm_for_euclid_dist": float("inf"),
}


@export()
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of input - other."""
    return (input - other).norm(p)


def _euclidean(left: Tensor, right: Tensor) -> Tensor:
    with changed_mode(autocast=None):
        products = left @ right.mT
    squares = left.square().sum(-1, True) + right.square().sum(-1).unsqueeze(-2) - 2 * products
    return where(squares <= 0, 0, where(squares <= 0, 1, squares).sqrt())


class Metric(NamedTuple):
    """The p-norm of a difference, to whose elements `shift` is added."""

    p: float
    shift: float = 0

    def difference(self, x: Tensor, y: Tensor) -> Tensor:
        return x - y + self.shift if self.shift else x - y

    def slope(self, x: Tensor, y: Tensor, distance: Tensor) -> Tensor:
        """By each element of `x`. At p = inf, every tie gets the whole."""
        difference, p = self.difference(x, y), self.p
        if p in (0, 1):
            return difference.sign() * p
        if math.isinf(p):
            return where(difference.abs() == distance, difference.sign(), 0)
        shares = where(distance == 0, 0, difference / where(distance == 0, 1, distance))
        return shares if p == 2 else shares.sign() * where(shares == 0, 1, shares.abs()) ** (p - 1)


def _distances(x: Tensor, y: Tensor, attrs: Metric) -> Tensor:
    return reduced_in_pieces(lambda a, b: attrs.difference(a, b).norm(attrs.p, -1, True), (x, y), [-1])


def _weighted_slopes(
    weights: Tensor, x: Tensor, y: Tensor, out: Tensor, metric: Metric, dims: Sequence[int]
) -> Tensor:
    def reduce(weights: Tensor, *operands: Tensor) -> Tensor:
        terms = weights * metric.slope(*operands)
        return terms.sum(dims, True) if dims else terms

    return reduced_in_pieces(reduce, (weights, x, y, out), dims)


def _gradient(g: Tensor, x: Tensor, y: Tensor, out: Tensor, attrs: Metric, index: int, spec: Spec) -> Tensor:
    shape = (1,) * (out.ndim - len(spec.shape)) + spec.shape
    dims = [dim for dim in range(-out.ndim, -1) if shape[dim] != out.shape[dim]]
    total = _weighted_slopes(g, x, y, out, attrs, dims)
    return -total if index else total


def _tangent(operands: Sequence[Tensor], tangents: Sequence[Any], out: Tensor, metric: Metric) -> Tensor:
    x, y = operands
    first, *more = (
        sign * _weighted_slopes(tangent, x, y, out, metric, [-1])
        for sign, tangent in zip((1, -1), tangents, strict=True)
        if tangent is not None
    )
    return sum(more, first)


# As a primitive, it keeps the differences off the tape.
_DISTANCES = Primitive("cdist", composite=_distances, vjp=[Rule(_gradient)], jvp=_tangent, batch=BROADCAST)


def distances(x: Tensor, y: Tensor, metric: Metric) -> Tensor:
    """Along the last dim, which is kept at size 1. The others broadcast. Both have one real dtype."""
    return apply(_DISTANCES, x, y, attrs=metric)


@export()
def cdist(
    x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary"
) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`.

    For p=2 and many rows it uses a matrix product, which is far faster but blurs distances near zero.
    """
    if compute_mode not in _PRODUCT_ABOVE:
        raise ValueError(f"compute_mode must be one of {', '.join(_PRODUCT_ABOVE)}, not {compute_mode!r}")
    x1, x2 = in_full_precision(x1), in_full_precision(x2)
    x1, x2 = narrowed(x1, x2)
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError(f"cdist needs rows of one length, but got {tuple(x1.shape)} and {tuple(x2.shape)}")
    if not x1.dtype.is_floating_point or x1.dtype is not x2.dtype or p < 0:
        raise RuntimeError(f"cdist needs one float dtype and p >= 0, but got {x1.dtype}, {x2.dtype} and {p}")
    left, right = widened(x1), widened(x2)
    if not x1.shape[-1] or (p == 2 and max(x1.shape[-2], x2.shape[-2]) > _PRODUCT_ABOVE[compute_mode]):
        return cast(_euclidean(left, right), x1.dtype)
    return cast(distances(left.unsqueeze(-2), right.unsqueeze(-3), Metric(p)).squeeze(-1), x1.dtype)


@export(out=True)
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Scales down each slice along a dim whose p-norm is above `maxnorm`."""
    if input.ndim < 2 or p <= 0 or maxnorm < 0:
        raise RuntimeError(
            f"renorm needs 2 or more dims, p > 0 and maxnorm >= 0: got {input.ndim}, {p}, {maxnorm}"
        )
    dim, wide = wrap_dim(dim, input.ndim), widened(input)
    norms = wide.norm(p, [each for each in range(input.ndim) if each != dim], True)
    return cast(wide * where(norms > maxnorm, maxnorm / (norms + 1e-7), 1), input.dtype).contiguous()
