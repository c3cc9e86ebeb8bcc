"""Norms of vectors and matrices, and condition numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._api.export import export
from ..._core import cast, widened
from ..._graph import dtypes
from ..base.arguments import Dims, integers, wrap_dims
from ..base.promotion import in_full_precision
from .operands import check_matrices
from .singular_values import svdvals
from .solving import invert

if TYPE_CHECKING:
    from ..._tensor import Tensor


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


@export("torch.linalg", out=True)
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


@export("torch.linalg", out=True)
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The Frobenius norm, or the extreme sum of magnitudes in a column (order ±1) or a row (±inf).

    Orders ±2 are the extreme singular value and "nuc" is their sum. Those three run on the host.
    """
    if input.ndim < 2 or len(integers([dim])) != 2:
        raise RuntimeError(f"matrix_norm needs two dims, but got dim={dim} of shape {tuple(input.shape)}")
    input, (rows, columns) = _for_norm(input, dtype), wrap_dims(dim, input.ndim)
    if ord == "fro":
        return input.norm(2, (rows, columns), keepdim)
    if ord in ("nuc", 2, -2):
        sizes = svdvals(input.movedim((rows, columns), (-2, -1)))[..., None].movedim(
            (-2, -1), (rows, columns)
        )
        compared = rows
    elif not isinstance(ord, str) and abs(ord) in (1, math.inf):
        summed, compared = (rows, columns) if abs(ord) == 1 else (columns, rows)
        sizes = widened(input).abs().sum(summed, True)
    else:
        raise RuntimeError(f"there is no matrix norm of order {ord!r}")
    if isinstance(ord, str) or (ord > 0 and not sizes.shape[compared]):
        extreme = sizes.sum(compared, True)
    else:
        extreme = sizes.amax(compared, True) if ord > 0 else sizes.amin(compared, True)
    return cast(extreme if keepdim else extreme.squeeze(rows, columns), input.dtype.to_real())


@export("torch.linalg", out=True)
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


@export("torch.linalg", out=True, autocast=False)
def cond(input: Tensor, p: float | str | None = None) -> Tensor:
    """norm(input) * norm(inv(input)), in any order of `matrix_norm`, and infinite if there is no inverse.

    The default order is 2, which like -2 runs on the host and also takes matrices that are not square.
    """
    check_matrices("linalg.cond", input)
    if p not in (None, "fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"linalg.cond: there is no matrix norm of order {p!r}")
    if not input.numel():
        return input.new_zeros(input.shape[:-2], dtype=input.dtype.to_real())
    if p is None or p in (2, -2):
        S = svdvals(input)
        return S[..., -1] / S[..., 0] if p == -2 else S[..., 0] / S[..., -1]
    inverse, info = invert(f"linalg.cond(p={p!r})", input, check_errors=False)
    is_singular = info != 0
    inverse = inverse.masked_fill(is_singular[..., None, None], 0)
    return (matrix_norm(input, p) * matrix_norm(inverse, p)).masked_fill(is_singular, math.inf)
