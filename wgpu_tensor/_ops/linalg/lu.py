"""The LU factorization with partial pivoting, in LAPACK's packed form and unpacked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..._api.export import export
from ..._core import apply, cast, chunks, on_one_device
from ..._core.rules import BROADCAST, Rule, batch_in_front, no_tangent
from ..._graph import dtypes
from ..._graph.attributes import Swaps
from ..._graph.primitives import (
    Primitive,
    row_major,
)
from ..base.creation import arange
from ..elementwise.checks import provided
from ..shape.join import cat
from .failures import first_of, raise_failures
from .operands import check_matrices, check_square, system
from .parts import (
    column_major,
    diagonal_mask,
    diagonal_of,
    panel_primitive,
    panels,
    spread,
    with_extra_column,
)
from .triangular import UNIT_LOWER, UPPER, divide, divide_right

if TYPE_CHECKING:
    from ..._tensor import Tensor

SINGULAR = "the input matrix is singular: diagonal element {} of its factor U is zero."


@export("torch.return_types")
class Factors(NamedTuple):
    """The result of `linalg.lu_factor`."""

    LU: Tensor
    pivots: Tensor

    def info(self) -> Tensor:
        """The place of the first zero on U's diagonal, from 1, or 0 if there is none."""
        return first_of(diagonal_of(self.LU.detach()) == 0)


@export("torch.return_types")
class FactorsAndInfo(NamedTuple):
    """The result of `linalg.lu_factor_ex`."""

    LU: Tensor
    pivots: Tensor
    info: Tensor


@export("torch.return_types")
class Unpacked(NamedTuple):
    """The result of `linalg.lu` and `lu_unpack`."""

    P: Tensor
    L: Tensor
    U: Tensor


def _row_order(pivots: Tensor, rows: int, undone: bool = False) -> Tensor:
    if not pivots.shape[-1]:
        return arange(rows, dtype=dtypes.int32, device=pivots.device).expand(*pivots.shape[:-1], rows)
    return apply(ROW_ORDER, pivots, attrs=Swaps(rows, undone))


def _swapped(B: Tensor, pivots: Tensor, undone: bool = False) -> Tensor:
    order = _row_order(pivots, B.shape[-2], undone)[..., None]
    B = spread(B, order)
    return B.gather(-2, order.expand(B.shape))


def split(packed: Tensor) -> Factors:
    """The two parts of `packed_factors`."""
    LU = packed[..., :-1]
    return Factors(LU, cast(packed.detach()[..., : min(LU.shape[-2:]), -1].real, dtypes.int32))


def _factor(A: Tensor, attrs: bool) -> Tensor:
    ranges = panels("linalg.lu_factor", A)
    if ranges == [(0, A.shape[-1])]:
        return apply(LU_PANEL, A, attrs=attrs)
    packed = with_extra_column(A)
    work = packed[..., :-1]
    for start, stop in ranges:
        width = stop - start
        panel, pivots = split(apply(LU_PANEL, work[..., start:, start:stop], attrs=attrs))
        rows = _swapped(work[..., start:, :], pivots)
        beside = divide(panel[..., :width, :], UNIT_LOWER, rows[..., :width, stop:])
        work[..., start:, :start] = rows[..., :start]
        work[..., start:, start:stop] = panel
        work[..., start:stop, stop:] = beside
        work[..., stop:, stop:] = rows[..., width:, stop:] - panel[..., width:, :] @ beside
        packed[..., start:stop, -1] = pivots + start
    return packed


def _blocks(A: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The largest leading square, and what lies below it and beside it. One of those two is empty."""
    size = min(A.shape[-2:])
    return A[..., :size, :size], A[..., size:, :size], A[..., :size, size:]


def _joined(square: Tensor, below: Tensor, beside: Tensor) -> Tensor:
    return cat([square, below], -2) if below.shape[-2] else cat([square, beside], -1)


def _unit_lower(LU: Tensor) -> Tensor:
    return LU.tril().masked_fill(diagonal_mask(LU), 1)


def _gradient(g: Tensor, out: Tensor) -> Tensor:
    LU, pivots = split(out)
    (square, below, beside), (of_square, of_below, of_beside) = _blocks(LU), _blocks(g[..., :-1])
    of_below = divide_right(of_below, square, UPPER, adjoint=True)
    of_beside = divide(square, UNIT_LOWER, of_beside, adjoint=True)
    of_L, of_U = of_square - of_beside @ beside.mH, of_square - below.mH @ of_below
    inner = (_unit_lower(square).mH @ of_L.tril(-1)).tril(-1) + (of_U.triu() @ square.triu().mH).triu()
    of_square = divide_right(divide(square, UNIT_LOWER, inner, adjoint=True), square, UPPER, adjoint=True)
    return _swapped(_joined(of_square, of_below, of_beside), pivots, undone=True)


def _tangent(operands: Sequence[Tensor], tangents: Sequence[Tensor], out: Tensor, attrs: bool) -> Tensor:
    LU, pivots = split(out)
    square, below, beside = _blocks(LU)
    by_square, by_below, by_beside = _blocks(_swapped(tangents[0], pivots))
    inner = divide_right(divide(square, UNIT_LOWER, by_square), square, UPPER)
    by_L, by_U = _unit_lower(square) @ inner.tril(-1), inner.triu() @ square.triu()
    by_below = divide_right(by_below - below @ by_U, square, UPPER)
    by_beside = divide(square, UNIT_LOWER, by_beside - by_L @ beside)
    return cat([_joined(by_L + by_U, by_below, by_beside), out.new_zeros(*out.shape[:-1], 1)], -1)


# Where each row came from, after row i was swapped with row pivots[i] - 1 for each i. attrs: `Swaps`.
ROW_ORDER = Primitive(
    "row_order",
    lambda operands, swaps: row_major((*operands[0].shape[:-1], swaps.rows), operands, swaps),
    lambda first, last, swaps: dtypes.int32,
    vjp=[None],
    jvp=no_tangent,
    batch=batch_in_front(),
    in_chunks=chunks.WHOLE_ROWS,
)
LU_PANEL = panel_primitive("lu_panel", 1)  # appends the 1-based pivots. attrs: whether to pivot
# Gives the factors in one matrix, with the pivots as one more column. attrs: whether to pivot.
_LU = Primitive(
    "linalg_lu_factor_ex", composite=_factor, vjp=[Rule(_gradient)], jvp=_tangent, batch=BROADCAST
)


def packed_factors(A: Tensor, pivot: bool = True) -> Tensor:
    """L and U in one matrix, with the pivots as an extra column."""
    return apply(_LU, A, attrs=bool(pivot))


def substitute(factors: Factors, B: Tensor, adjoint: bool) -> Tensor:
    """inv(A) @ B, or inv(A.mH) @ B, from the factors of A."""
    LU, pivots = factors
    if not adjoint:
        return divide(LU, UPPER, divide(LU, UNIT_LOWER, _swapped(B, pivots)))
    X = divide(LU, UNIT_LOWER, divide(LU, UPPER, B, adjoint=True), adjoint=True)
    return _swapped(X, pivots, undone=True)


def factor(name: str, A: Tensor, pivot: bool, check_errors: bool) -> FactorsAndInfo:
    """`lu_factor_ex`, for the function that errors should name."""
    check_matrices(name, A)
    factors = split(packed_factors(A, pivot))
    info = factors.info()
    if check_errors:
        raise_failures(name, info, SINGULAR if pivot else "pivot {} is zero, and pivot=False.")
    return FactorsAndInfo(column_major(factors.LU), factors.pivots.contiguous(), info)


@export("torch.linalg", out=True, autocast=False)
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> FactorsAndInfo:
    """`lu_factor` with no read-back. `info` is the place of the first zero on U's diagonal, from 1."""
    return factor("linalg.lu_factor_ex", A, pivot, check_errors)


@export("torch.linalg", out=True, autocast=False)
def lu_factor(A: Tensor, *, pivot: bool = True) -> Factors:
    """L and U in one matrix, and the row that each row was swapped with, counted from 1.

    Reads back whether `A` is singular.
    """
    return Factors(*factor("linalg.lu_factor", A, pivot, check_errors=True)[:2])


def _permutation(LU: Tensor, pivots: Tensor) -> Tensor:
    rows = arange(LU.shape[-2], dtype=dtypes.int32, device=LU.device)
    return cast(rows[:, None] == _row_order(pivots, len(rows))[..., None, :], LU.dtype).contiguous()


def _triangles(LU: Tensor) -> tuple[Tensor, Tensor]:
    size = min(LU.shape[-2:])
    return _unit_lower(LU[..., :size]).contiguous(), LU[..., :size, :].triu().contiguous()


@export("torch.linalg", out=True, autocast=False)
def lu(A: Tensor, *, pivot: bool = True) -> Unpacked:
    """A permutation, a unit lower triangle and an upper one, with `A = P @ L @ U`.

    With `pivot=False`, P is empty, and L is NaN where a zero pivot could not eliminate what lies below it.
    """
    check_matrices("linalg.lu", A)
    LU, pivots = split(packed_factors(A, pivot))
    if pivot:
        return Unpacked(_permutation(LU, pivots), *_triangles(LU))
    L, U = _triangles(LU)
    is_left_over = (diagonal_of(U) == 0)[..., None, :] & (L.tril(-1) != 0)
    return Unpacked(A.new_empty(0), L.masked_fill(is_left_over, math.nan), U)


def _given_factors(name: str, LU: Tensor, pivots: Tensor) -> Factors:
    expected = (*LU.shape[:-2], min(LU.shape[-2:]))
    if pivots.dtype is not dtypes.int32 or pivots.shape != expected:
        raise RuntimeError(
            f"{name} takes the pivots that lu_factor gives: torch.int32 of shape {expected}, "
            f"not {pivots.dtype} of shape {tuple(pivots.shape)}"
        )
    LU, pivots = on_one_device((LU, pivots))
    in_range = (pivots >= 1) & (pivots <= LU.shape[-2])
    return Factors(LU, provided(in_range, pivots, f"{name}: pivots must lie between 1 and {LU.shape[-2]}"))


@export(out=True, autocast=False)
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> Unpacked:
    """The P, L and U of `linalg.lu`, from the results of `lu_factor`. Those not asked for are empty."""
    check_matrices("lu_unpack", LU_data)
    P, L, U = (LU_data.new_empty(0) for _ in range(3))
    if unpack_pivots:
        P = _permutation(*_given_factors("lu_unpack", LU_data, LU_pivots))
    if unpack_data:
        L, U = _triangles(LU_data)
    return Unpacked(P, L, U)


@export("torch.linalg", out=True, autocast=False)
def lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    """The X with `A @ X = B`, or `X @ A = B`, from the factors of A. `adjoint` puts A.mH in A's place."""
    check_square("linalg.lu_solve", LU)
    LU, B = system("linalg.lu_solve", LU, B, left)
    factors = _given_factors("linalg.lu_solve", LU, pivots)
    if left:
        return column_major(substitute(factors, B, adjoint))
    return substitute(factors, B.mH, not adjoint).mH.contiguous()
