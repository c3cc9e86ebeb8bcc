"""Square systems and inverses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..._api.export import export
from ..base.arguments import wrap_dims
from .factored import Method, solve_factored
from .failures import raise_failures
from .lu import SINGULAR, packed_factors, split, substitute
from .operands import check_square, holds_vectors, system
from .parts import column_major, identity_like

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export("torch.return_types")
class SolutionAndInfo(NamedTuple):
    """The result of `linalg.solve_ex`."""

    result: Tensor
    info: Tensor


@export("torch.return_types")
class InverseAndInfo(NamedTuple):
    """The result of `linalg.inv_ex`."""

    inverse: Tensor
    info: Tensor


def _substitute_packed(packed: Tensor, B: Tensor, adjoint: bool) -> Tensor:
    return substitute(split(packed), B, adjoint)


def solve_with(A: Tensor, packed: Tensor, B: Tensor, adjoint: bool = False) -> Tensor:
    """inv(A) @ B, or inv(A.mH) @ B, from `packed_factors(A.detach())`."""
    return solve_factored(A, packed, B, Method(_substitute_packed, adjoint))


def _solve(name: str, A: Tensor, B: Tensor, left: bool, check_errors: bool) -> SolutionAndInfo:
    check_square(name, A)
    of_vectors = holds_vectors(A, B)
    if of_vectors and not left:
        raise RuntimeError(f"{name}: with left=False, B cannot be read as vectors. Pass B.unsqueeze(-2).")
    A, B = system(name, A, B[..., None] if of_vectors else B, left)
    packed = packed_factors(A.detach())
    info = split(packed).info()
    if check_errors:
        raise_failures(name, info, SINGULAR)
    if not left:
        return SolutionAndInfo(solve_with(A, packed, B.mH, adjoint=True).mH.contiguous(), info)
    X = solve_with(A, packed, B)
    return SolutionAndInfo(X.squeeze(-1) if of_vectors else column_major(X), info)


@export("torch.linalg", out=True, autocast=False)
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> SolutionAndInfo:
    """`solve` with no read-back. `info` is not zero where `A` is singular."""
    return _solve("linalg.solve_ex", A, B, left, check_errors)


@export("torch.linalg", out=True, autocast=False)
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with `A @ X = B`, or `X @ A = B`. Reads back whether `A` is singular.

    `B` is read as vectors if it has one dim, or the shape of `A` without its last.
    """
    return _solve("linalg.solve", A, B, left, check_errors=True).result


def invert(name: str, A: Tensor, check_errors: bool) -> InverseAndInfo:
    """`inv_ex`, for the function that errors should name."""
    check_square(name, A)
    return InverseAndInfo(*_solve(name, A, identity_like(A).expand(A.shape), True, check_errors))


@export("torch.linalg", out=True, autocast=False)
def inv_ex(A: Tensor, *, check_errors: bool = False) -> InverseAndInfo:
    """`inv` with no read-back. `info` is not zero where `A` is singular."""
    return invert("linalg.inv_ex", A, check_errors)


@export("torch.linalg", out=True, autocast=False)
def inv(A: Tensor) -> Tensor:
    """The inverse of each matrix. Reads back whether there is one."""
    return invert("linalg.inv", A, check_errors=True).inverse


def _as_square(name: str, A: Tensor, row_dims: int) -> Tensor:
    rows, columns = math.prod(A.shape[:row_dims]), math.prod(A.shape[row_dims:])
    if rows != columns:
        raise RuntimeError(
            f"{name}: the first {row_dims} dims of {tuple(A.shape)} must hold as many elements as the "
            f"rest, but hold {rows} and {columns}"
        )
    return A.reshape(rows, columns)


@export("torch.linalg", out=True, autocast=False)
def tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    """The inverse of `input` under `tensordot` over its first `ind` dims."""
    if ind <= 0:
        raise RuntimeError(f"linalg.tensorinv: ind must be positive, but is {ind}")
    inverse = invert("linalg.tensorinv", _as_square("linalg.tensorinv", input, ind), True).inverse
    return inverse.reshape(input.shape[ind:] + input.shape[:ind])


@export("torch.linalg", out=True, autocast=False)
def tensorsolve(input: Tensor, other: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """The X with `tensordot(input, X, X.ndim) = other`, once `dims` of `input` are moved to its end."""
    if dims:
        moved = wrap_dims(dims, input.ndim)
        input = input.permute([*(dim for dim in range(input.ndim) if dim not in moved), *moved])
    A = _as_square("linalg.tensorsolve", input, other.ndim)
    return _solve("linalg.tensorsolve", A, other.flatten(), True, True).result.reshape(
        input.shape[other.ndim :]
    )
