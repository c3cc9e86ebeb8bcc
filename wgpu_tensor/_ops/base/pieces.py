"""Computes in pieces what would broadcast to far more elements than its operands, such as `cdist`.

Unlike `_core/chunks.py`, this is ordinary tensor code, which the tape and the transforms follow.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from ..._core import apply, most_terms
from ..._graph.layout import broadcast_shapes
from .concatenation import CONCAT

if TYPE_CHECKING:
    from ..._tensor import Tensor

_FEWEST_WORTH_AVOIDING = 1 << 16  # elements of a broadcast; a smaller one is cheap to store
_MOST_MAPPED_PIECES = 16
_SHORTEST_MAPPED_PIECE = 1 << 14


def pairs_up(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors broadcast to a large one, far larger than either."""
    if x._layout.shape == y._layout.shape:
        return False
    terms = math.prod(broadcast_shapes(x._layout.shape, y._layout.shape))
    return terms >= max(2 * (x._layout.numel + y._layout.numel), _FEWEST_WORTH_AVOIDING)


def mapped_in_pieces(function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """`function(*operands)`, for an elementwise function that stores many intermediates per element.

    The pieces depend on the shape alone, so that every device draws the same random numbers.
    """
    shape = broadcast_shapes(*(each._layout.shape for each in operands))
    length = max(-(-math.prod(shape) // _MOST_MAPPED_PIECES), _SHORTEST_MAPPED_PIECE)
    if math.prod(shape) <= length:
        return function(*operands)
    parts = [each.expand(shape).reshape(-1).split(length) for each in operands]
    return apply(CONCAT, *map(function, *parts), attrs=0).view(shape)


def reduced_in_pieces(
    reduce: Callable[..., Tensor], operands: Sequence[Tensor], dims: Collection[int]
) -> Tensor:
    """`reduce(*operands)`, which broadcasts them and reduces the negative `dims` to size 1.

    Each piece fits one binding, so that its intermediates fuse into the reduction and are never stored.
    """
    shape = broadcast_shapes(*(each._layout.shape for each in operands))
    terms, most = math.prod(shape), most_terms(operands[0])
    kept = [dim for dim in range(-len(shape), 0) if dim not in dims and shape[dim] > 1]
    if terms <= most or not kept:
        return reduce(*operands)
    dim = kept[0]
    length = max(most * shape[dim] // terms, 1)
    count = -(-shape[dim] // length)
    parts = [
        each.split(length, dim) if each.ndim >= -dim and each.shape[dim] > 1 else [each] * count
        for each in operands
    ]
    results = [reduced_in_pieces(reduce, piece, dims) for piece in zip(*parts, strict=True)]
    return apply(CONCAT, *results, attrs=len(shape) + dim)
