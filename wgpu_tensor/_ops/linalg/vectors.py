"""The functions that `torch.linalg` spells differently from the top level."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._graph import dtypes
from .. import vector_products
from ..einsum import summed_product
from ..promotion import all_tensors, cast

if TYPE_CHECKING:
    from ..._tensor import Tensor


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product of 3-vectors along a dim."""
    return vector_products.cross(input, other, dim)


def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of a diagonal of each matrix."""
    return A.diagonal(offset, dim1, dim2)


def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """sum(conj(x) * y) along a dim."""
    if x.dtype is not y.dtype or not dtypes.is_differentiable(x.dtype):
        raise RuntimeError(f"vecdot takes one float or complex dtype, but got {x.dtype} and {y.dtype}")
    of, (left, right) = all_tensors(x, y)
    return cast(summed_product(left.conj(), right, dim), of)


def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The first `N` powers of each element, rising along a new last dim."""
    return vector_products.powers(x if x.ndim else x[None], N)
