"""The top-level functions that came before `torch.linalg`, where their arguments or results differ."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ..._graph.factorization import Triangle
from ..vector_products import multi_dot
from . import cholesky as _cholesky
from . import determinants, least_squares, singular_values, solving
from . import lu as _lu
from . import qr as _qr
from .operands import check_square, never_autocast, system
from .parts import column_major, spread
from .triangular import divide

if TYPE_CHECKING:
    from ..._tensor import Tensor


class SolutionAndMatrix(NamedTuple):
    solution: Tensor
    cloned_coefficient: Tensor


class Decomposition(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """`linalg.cholesky`."""
    return _cholesky.cholesky(input, upper=upper)


def det(input: Tensor) -> Tensor:
    """`linalg.det`."""
    return determinants.det(input)


def slogdet(input: Tensor) -> determinants.SignAndLog:
    """`linalg.slogdet`."""
    return determinants.slogdet(input)


def inverse(input: Tensor) -> Tensor:
    """`linalg.inv`."""
    return solving.inv(input)


def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv`, with another default cutoff. Runs on the host."""
    return least_squares.pinv(input, rcond)


@never_autocast
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """`linalg.lu_factor_ex`, whose third result is left out unless `get_infos`."""
    return tuple(_lu.factor("lu", A, pivot, check_errors=False)[: 3 if get_infos else 2])


def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """`linalg.lu_solve`, with the right side first."""
    return _lu.lu_solve(LU_data, LU_pivots, input)


def qr(input: Tensor, some: bool = True) -> _qr.QAndR:
    """`linalg.qr`: reduced, or else complete."""
    return _qr.qr(input, "reduced" if some else "complete")


def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """`linalg.householder_product`."""
    return _qr.householder_product(input, input2)


def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> Decomposition:
    """`linalg.svd`, but with V for Vh, and reduced by default. Without `compute_uv`, U and V are zeros."""
    if compute_uv:
        U, S, Vh = singular_values.svd(input, full_matrices=not some)
        return Decomposition(U, S, Vh.mH)
    S = singular_values.svdvals(input)
    U, V = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return Decomposition(U, S, V)


@never_autocast
def triangular_solve(
    input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> SolutionAndMatrix:
    """`linalg.solve_triangular` with the right side first, and a copy of `A`."""
    check_square("triangular_solve", A)
    A, B = system("triangular_solve", A, input)
    X = divide(A.mT if transpose else A, Triangle(bool(upper) != bool(transpose), bool(unitriangular)), B)
    return SolutionAndMatrix(column_major(X), column_major(spread(A, B)))


def chain_matmul(*matrices: Tensor) -> Tensor:
    """`linalg.multi_dot`, of one or more matrices."""
    if not matrices or any(each.ndim != 2 for each in matrices):
        raise RuntimeError(f"chain_matmul takes matrices, but got {[tuple(each.shape) for each in matrices]}")
    return multi_dot(matrices) if len(matrices) > 1 else matrices[0].clone()
