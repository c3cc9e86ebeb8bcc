"""The functions that `torch.linalg` spells differently from the top level."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._api.export import export
from ..._core import cast, narrowed
from ..._graph import dtypes
from ..base.promotion import all_tensors
from ..products import vector_products
from ..products.einsum import summed_product

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export("torch.linalg", out=True)
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product of 3-vectors along a dim."""
    return vector_products.cross(input, other, dim)


@export("torch.linalg", out=True)
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of a diagonal of each matrix."""
    return A.diagonal(offset, dim1, dim2)


@export("torch.linalg", out=True)
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """sum(conj(x) * y) along a dim."""
    x, y = narrowed(x, y)
    if x.dtype is not y.dtype or not dtypes.is_differentiable(x.dtype):
        raise RuntimeError(f"vecdot takes one float or complex dtype, but got {x.dtype} and {y.dtype}")
    of, (left, right) = all_tensors(x, y)
    return cast(summed_product(left.conj(), right, dim), of)


@export("torch.linalg", out=True)
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The first `N` powers of each element, rising along a new last dim."""
    return vector_products.powers(x if x.ndim else x[None], N)
