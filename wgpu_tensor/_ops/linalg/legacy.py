"""The top-level functions that came before `torch.linalg`, where their arguments or results differ."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ..._api.export import export
from ..._graph import dtypes
from ..._graph.attributes import Triangle
from ..base.arguments import Dims, integers
from ..base.promotion import in_full_precision
from ..products.vector_products import multi_dot
from ..reduction.folds import inexact, p_norm
from . import cholesky as _cholesky
from . import determinants, least_squares, singular_values, solving
from . import lu as _lu
from . import qr as _qr
from .norms import matrix_norm
from .operands import check_square, system
from .parts import column_major, spread
from .triangular import divide

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export("torch.return_types")
class SolutionAndMatrix(NamedTuple):
    """The result of `triangular_solve`."""

    solution: Tensor
    cloned_coefficient: Tensor


@export("torch.return_types")
class SvdFactors(NamedTuple):
    """The result of `svd`."""

    U: Tensor
    S: Tensor
    V: Tensor


@export(out=True)
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """`linalg.cholesky`."""
    return _cholesky.cholesky(input, upper=upper)


@export()
def det(input: Tensor) -> Tensor:
    """`linalg.det`."""
    return determinants.det(input)


@export(out=True)
def slogdet(input: Tensor) -> determinants.SignAndLog:
    """`linalg.slogdet`."""
    return determinants.slogdet(input)


@export(out=True)
def inverse(input: Tensor) -> Tensor:
    """`linalg.inv`."""
    return solving.inv(input)


@export()
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv`, with another default cutoff. Runs on the host."""
    return least_squares.pinv(input, rcond)


@export(out=True, autocast=False)
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """`linalg.lu_factor_ex`, whose third result is left out unless `get_infos`."""
    return tuple(_lu.factor("lu", A, pivot, check_errors=False)[: 3 if get_infos else 2])


@export(out=True)
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """`linalg.lu_solve`, with the right side first."""
    return _lu.lu_solve(LU_data, LU_pivots, input)


@export(out=True)
def qr(input: Tensor, some: bool = True) -> _qr.QAndR:
    """`linalg.qr`: reduced, or else complete."""
    return _qr.qr(input, "reduced" if some else "complete")


@export(out=True)
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """`linalg.householder_product`."""
    return _qr.householder_product(input, input2)


@export(out=True)
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> SvdFactors:
    """`linalg.svd`, but with V for Vh, and reduced by default. Without `compute_uv`, U and V are zeros."""
    if compute_uv:
        U, S, Vh = singular_values.svd(input, full_matrices=not some)
        return SvdFactors(U, S, Vh.mH)
    S = singular_values.svdvals(input)
    U, V = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return SvdFactors(U, S, V)


@export(out=True, autocast=False)
def triangular_solve(
    input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> SolutionAndMatrix:
    """`linalg.solve_triangular` with the right side first, and a copy of `A`."""
    check_square("triangular_solve", A)
    A, B = system("triangular_solve", A, input)
    X = divide(A.mT if transpose else A, Triangle(bool(upper) != bool(transpose), bool(unitriangular)), B)
    return SolutionAndMatrix(column_major(X), column_major(spread(A, B)))


@export(out=True)
def chain_matmul(*matrices: Tensor) -> Tensor:
    """`linalg.multi_dot`, of one or more matrices."""
    if not matrices or any(each.ndim != 2 for each in matrices):
        raise RuntimeError(f"chain_matmul takes matrices, but got {[tuple(each.shape) for each in matrices]}")
    return multi_dot(matrices) if len(matrices) > 1 else matrices[0].clone()


@export(out=True)
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The vector p-norm over dims, or with "nuc" the sum of the singular values."""
    input = in_full_precision(inexact("norm", input, dtype))
    if p == "nuc":
        return matrix_norm(input, p, tuple(range(input.ndim)) if dim is None else integers([dim]), keepdim)
    return p_norm(input, p, dim, keepdim)
