"""Norms and products, as in `torch.linalg`. Factorizations and solvers are not implemented."""

from __future__ import annotations

import math
from collections.abc import Sequence

from . import _keywords, _missing
from ._graph import dtypes
from ._ops import vector_products
from ._ops.arguments import Dims, integers, wrap_dims
from ._ops.products import matmul
from ._ops.promotion import all_tensors, cast, in_full_precision, widened
from ._ops.vector_products import matrix_power, multi_dot
from ._tensor import Tensor

# fmt: off
__all__ = [
    "cross", "diagonal", "matmul", "matrix_norm", "matrix_power", "multi_dot", "norm", "vander", "vecdot",
    "vector_norm",
]
# fmt: on


def _for_norm(x: Tensor, of: dtypes.dtype | None) -> Tensor:
    if not dtypes.is_differentiable(x.dtype):
        raise RuntimeError(f"a norm takes a floating point or complex tensor, but got {x.dtype}")
    if of is not None and (
        of.is_complex != x.dtype.is_complex or dtypes.promote_types(x.dtype, of) is not of
    ):
        raise RuntimeError(
            f"a norm's dtype must be as wide as the input's {x.dtype}, and of its kind, not {of}"
        )
    return in_full_precision(cast(x, of or x.dtype))


def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """sum(|x| ** ord) ** (1 / ord) over dims, by default all. Order 0 counts what is not zero."""
    if isinstance(ord, str):
        raise TypeError(f"the order of a vector norm must be a number, not {ord!r}")
    dims = () if dim is None else integers([dim])
    if (ord < 0 or math.isinf(ord)) and not x.numel() and not (dims and all(map(x.size, dims))):
        raise RuntimeError(f"the norm of order {ord} is not defined over an empty dim")
    return _for_norm(x, dtype).norm(ord, dim, keepdim)


def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The Frobenius norm, or the extreme sum of magnitudes in a column (order ±1) or a row (±inf)."""
    if input.ndim < 2 or len(integers([dim])) != 2:
        raise RuntimeError(f"matrix_norm needs two dims, but got dim={dim} of shape {tuple(input.shape)}")
    input, (rows, columns) = _for_norm(input, dtype), wrap_dims(dim, input.ndim)
    if ord == "fro":
        return input.norm(2, (rows, columns), keepdim)
    if ord in ("nuc", 2, -2):
        raise NotImplementedError(f"the matrix norm {ord!r} needs singular values, which are not implemented")
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise RuntimeError(f"there is no matrix norm of order {ord!r}")
    summed, compared = (rows, columns) if abs(ord) == 1 else (columns, rows)
    sums = widened(input).abs().sum(summed, True)
    if ord > 0 and not sums.shape[compared]:
        extreme = sums.sum(compared, True)
    else:
        extreme = sums.amax(compared, True) if ord > 0 else sums.amin(compared, True)
    return cast(extreme if keepdim else extreme.squeeze(rows, columns), input.dtype.to_real())


def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """`vector_norm` over one dim or `matrix_norm` over two. With no order and no dim, the 2-norm of all."""
    dims = tuple(range(input.ndim)) if dim is None else integers([dim])
    if len(dims) not in (1, 2) and (ord is not None or dim is not None):
        raise RuntimeError(f"norm works over one or two dims, but got {dims}")
    if ord is not None and (len(dims) == 2 or isinstance(ord, str)):
        return matrix_norm(input, ord, dims, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else float(ord), dim, keepdim, dtype=dtype)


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
    return cast((left.conj() * right).sum(dim), of)


def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The first `N` powers of each element, rising along a new last dim."""
    return vector_products.powers(x if x.ndim else x[None], N)


_keywords.extend_namespace(globals())
_missing.explain_in(globals())
