"""The Cholesky factorization, and what can be solved with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..._api.export import export
from ..._core import apply, cast
from ..._core.autograd.tape import is_tracked
from ..._core.rules import BROADCAST, Rule
from ..._graph.primitives import (
    Primitive,
)
from .factored import Method, solve_factored
from .failures import first_of, raise_failures
from .operands import check_square, system
from .parts import (
    column_major,
    diagonal_mask,
    diagonal_of,
    diagonal_row,
    identity_like,
    lower_half,
    panel_primitive,
    panels,
)
from .triangular import LOWER, divide, divide_right

if TYPE_CHECKING:
    from ..._tensor import Tensor

_NOT_DEFINITE = "the input is not positive-definite: its leading minor of order {} is not positive."


@export("torch.return_types")
class CholeskyAndInfo(NamedTuple):
    """The result of `linalg.cholesky_ex`."""

    L: Tensor
    info: Tensor


def _factor(A: Tensor, attrs: bool) -> Tensor:
    """attrs: whether the factor of a matrix that fails is given to the caller."""
    L = _by_panels(A)
    if not attrs:
        return L
    # LAPACK stops at a pivot that is not positive. It stores that, and leaves the rest of A as it was.
    unfinished = diagonal_row(L).isnan()
    finished = L.masked_fill(unfinished, 0)
    pivots = diagonal_row(A).real - (finished.conj() * finished).real.sum(-1).unsqueeze(-2)
    is_failed_pivot = diagonal_mask(A) & (unfinished.cumsum(-1) == 1)
    return column_major(cast(pivots, A.dtype).where(is_failed_pivot, A.tril()).where(unfinished, finished))


def _by_panels(A: Tensor) -> Tensor:
    ranges = panels("linalg.cholesky", A)
    if len(ranges) == 1:
        return apply(CHOLESKY_PANEL, A)
    L = A.new_zeros(A.shape).mT
    for start, stop in ranges:
        known = L[..., start:stop, :start].conj() @ L[..., start:, :start].mT
        L[..., start:, start:stop] = apply(CHOLESKY_PANEL, A[..., start:, start:stop] - known.mT)
    return L


def _gradient(g: Tensor, out: Tensor) -> Tensor:
    half = lower_half(out.mH @ g)
    return divide_right(divide(out, LOWER, (half + half.mH) / 2, adjoint=True), out, LOWER)


def _tangent(operands: Sequence[Tensor], tangents: Sequence[Tensor], L: Tensor, attrs: bool) -> Tensor:
    return L @ lower_half(divide_right(divide(L, LOWER, tangents[0]), L, LOWER, adjoint=True))


CHOLESKY_PANEL = panel_primitive("cholesky_panel", 0)  # NaN from the first pivot that is not positive
_CHOLESKY = Primitive(
    "linalg_cholesky_ex", composite=_factor, vjp=[Rule(_gradient)], jvp=_tangent, batch=BROADCAST
)


def _cholesky(name: str, A: Tensor, upper: bool, check_errors: bool) -> CholeskyAndInfo:
    check_square(name, A)
    L = apply(_CHOLESKY, A.mH if upper else A, attrs=not check_errors)
    info = first_of(~(diagonal_of(L.detach()).real > 0))
    if check_errors:
        raise_failures(name, info, _NOT_DEFINITE)
    return CholeskyAndInfo(column_major(L.mH) if upper else L, info)


@export("torch.linalg", out=True, autocast=False)
def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> CholeskyAndInfo:
    """`cholesky` with no read-back. `info` is the order of the first leading minor that is not positive.

    From that column on, the factor is unfinished, and must not be used.
    """
    return _cholesky("linalg.cholesky_ex", input, upper, check_errors)


@export("torch.linalg", out=True, autocast=False)
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `input = L @ L.mH`, or its adjoint. Reads back whether there is one."""
    return _cholesky("linalg.cholesky", input, upper, check_errors=True).L


def _substitute(L: Tensor, B: Tensor, adjoint: bool) -> Tensor:
    return divide(L, LOWER, divide(L, LOWER, B), adjoint=True)


def _solve(factor: Tensor, upper: bool, B: Tensor) -> Tensor:
    L = factor.mH if upper else factor
    if not is_tracked(L):
        return column_major(_substitute(L, B, False))
    # As in PyTorch, the triangle that counts as zero has a gradient too.
    L = L - L.detach().triu(1)
    return column_major(solve_factored(L @ L.mH, L.detach(), B, Method(_substitute)))


@export(out=True, autocast=False)
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The X with `A @ X = input`, where `input2` is the Cholesky factor of A."""
    check_square("cholesky_solve", input2)
    factor, B = system("cholesky_solve", input2, input)
    return _solve(factor, upper, B)


@export(out=True, autocast=False)
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is given. Reads back whether there is one."""
    check_square("cholesky_inverse", input)
    info = first_of(diagonal_of(input.detach()) == 0)
    raise_failures("cholesky_inverse", info, "the input is singular: its diagonal element {} is zero.")
    return _solve(input, upper, identity_like(input))
