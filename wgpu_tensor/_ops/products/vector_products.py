"""Inner, cross and Kronecker products, and chains of matrices."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..._core import cast, narrowed, widened
from ..._graph import dtypes
from ..base.arguments import wrap_dim
from ..base.promotion import all_tensors, autocasted
from ..base.scalars import scalar_for
from ..reduction.scans import cumprod
from ..shape.join import cat
from .einsum import tensordot
from .matrix_products import batch_folded, bmm, dot, mm, mv, outer

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export(out=True)
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sums products over the last dim of each, for every pair of their other indices."""
    if not input.ndim or not other.ndim:
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError(f"inner: the last dims of {tuple(input.shape)} and {tuple(other.shape)} differ")
    return tensordot(input, other, ([-1], [-1]))


@export(out=True)
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """`dot`, with `input` conjugated."""
    return dot(input.conj(), other)


@export(out=True)
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product of 3-vectors along a dim, by default the first of size 3."""
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    if input.ndim != other.ndim or input.size(dim) != 3 or other.size(dim) != 3:
        raise RuntimeError(
            f"cross needs equal ranks and size 3 in dim {dim}, "
            f"but got shapes {tuple(input.shape)} and {tuple(other.shape)}"
        )
    input, other = narrowed(input, other)
    if input.dtype is not other.dtype:
        raise RuntimeError(f"cross takes one dtype, but got {input.dtype} and {other.dtype}")
    dim = wrap_dim(dim, input.ndim)
    (a, b, c), (x, y, z) = widened(input).split(1, dim), widened(other).split(1, dim)
    return cast(cat([b * z - c * y, c * x - a * z, a * y - b * x], dim), input.dtype)


@export(out=True)
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The block matrix, or tensor, in which each element of `input` scales a copy of `other`."""
    ndim = max(input.ndim, other.ndim)
    outside, inside = ((1,) * (ndim - each.ndim) + each.shape for each in (input, other))
    blocks = input.reshape([n for size in outside for n in (size, 1)])
    elements = other.reshape([n for size in inside for n in (1, size)])
    return (blocks * elements).reshape([a * b for a, b in zip(outside, inside, strict=True)])


def _added_to(input: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    of, (start, term) = all_tensors(input.expand(product.shape), product)
    if not beta:  # `input` is then ignored, even its NaNs
        start = start.masked_fill(start.new_ones((), dtype=dtypes.bool_), 0)
    return cast(start * scalar_for(beta, of) + term * scalar_for(alpha, of), of)


@export(out=True)
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * mv(mat, vec)."""
    return _added_to(autocasted(input)[0], mv(mat, vec), beta, alpha).contiguous()


@export(out=True)
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * outer(vec1, vec2)."""
    return _added_to(input, outer(vec1, vec2), beta, alpha)


@export(out=True)
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2).sum(0)."""
    if batch1.ndim == batch2.ndim == 3 and batch1.shape[::2] == batch2.shape[:2]:  # or else `bmm` raises
        batch1, batch2 = batch_folded(batch1, batch2, (batch1.shape[1], batch2.shape[2]))
    products = bmm(batch1, batch2)
    return _added_to(autocasted(input)[0], products.sum(0, dtype=products.dtype), beta, alpha).contiguous()


@export("torch.linalg", out=True)
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. The first and last may be vectors."""
    if len(tensors) < 2:
        raise RuntimeError(f"multi_dot takes at least 2 tensors, but got {len(tensors)}")
    first, *middle, last = tensors
    chain = [first[None] if first.ndim == 1 else first, *middle, last[:, None] if last.ndim == 1 else last]
    if any(each.ndim != 2 for each in chain):
        raise RuntimeError(
            f"multi_dot takes matrices, but got shapes {[tuple(each.shape) for each in tensors]}"
        )
    sizes = [each.shape[0] for each in chain] + [chain[-1].shape[1]]
    best = dict.fromkeys(itertools.pairwise(range(len(sizes))), (0, 0))  # (cost, cut) of chain[start:stop]
    for length in range(2, len(sizes)):
        for start in range(len(sizes) - length):
            stop = start + length
            best[start, stop] = min(
                (best[start, cut][0] + best[cut, stop][0] + sizes[start] * sizes[cut] * sizes[stop], cut)
                for cut in range(start + 1, stop)
            )

    def product(start: int, stop: int) -> Tensor:
        cut = best[start, stop][1]
        return mm(product(start, cut), product(cut, stop)) if cut else chain[start]

    return product(0, len(chain)).view([*first.shape[:-1], *last.shape[1:]])


def powers(x: Tensor, count: int | None) -> Tensor:
    """x ** 0, x ** 1... along a new last dim; by default as many as `x` has columns."""
    count = x.size(-1) if count is None else count
    if count < 0:
        raise RuntimeError(f"vander: N cannot be negative, but is {count}")
    factors = cat([x.new_ones(*x.shape, 1), x.unsqueeze(-1).expand(*x.shape, count)], -1)
    return cumprod(factors[..., :count], -1)


@export()
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix whose rows are the first `N` powers of a vector's elements, by default the highest first."""
    if x.ndim != 1:
        raise RuntimeError(f"vander takes a vector, but got shape {tuple(x.shape)}")
    return powers(x, N) if increasing else powers(x, N).flip(1)
