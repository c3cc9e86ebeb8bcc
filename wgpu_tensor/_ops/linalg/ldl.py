"""The LDL factorization of a symmetric or Hermitian matrix, on the host and with no derivatives.

It follows Bunch and Kaufman, and is stored as LAPACK stores it. D has blocks of one or two rows. Before each
block, its last row is swapped with row `abs(pivot) - 1`, in the columns from that block on. A block of two
has a negative pivot in both its places.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._api.export import export
from ..._core import apply, cast
from ..._graph import dtypes
from ..._graph.host import Array
from ..shape.join import cat
from .failures import first_of, raise_failures
from .host import through_numpy
from .operands import check_square, system
from .parts import column_major, diagonal_of, spread, without_derivative

if TYPE_CHECKING:
    from ..._tensor import Tensor

_THRESHOLD = (1 + math.sqrt(17)) / 8  # minimizes the bound on element growth


@export("torch.return_types")
class LdlFactors(NamedTuple):
    """The result of `linalg.ldl_factor`."""

    LD: Tensor
    pivots: Tensor


@export("torch.return_types")
class LdlFactorsAndInfo(NamedTuple):
    """The result of `linalg.ldl_factor_ex`."""

    LD: Tensor
    pivots: Tensor
    info: Tensor


def _mirror(A: Array, hermitian: bool) -> Array:
    return A.T.conj() if hermitian else A.T


def _from_lower_triangle(lower: Array, hermitian: bool) -> Array:
    diagonal, below = lower.diagonal(), np.tril(lower, -1)
    return below + _mirror(below, hermitian) + np.diag(diagonal.real if hermitian else diagonal)


def _choose_block(A: Array) -> tuple[int, int]:
    """The size of the next block of D, and the row to bring into its last."""
    sizes = np.abs(A[:, 0].real) + np.abs(A[:, 0].imag)
    corner, rival = sizes[0], int(sizes[1:].argmax()) + 1 if len(A) > 1 else 0
    if corner >= _THRESHOLD * sizes[rival]:
        return 1, 0
    row = np.abs(A[rival].real) + np.abs(A[rival].imag)
    off_diagonal = np.delete(row, rival).max()
    if corner >= _THRESHOLD * sizes[rival] * (sizes[rival] / off_diagonal):
        return 1, 0
    return 1 if row[rival] >= _THRESHOLD * off_diagonal else 2, rival


def _factor_one(lower: Array, hermitian: bool) -> Array:
    A, pivots, start = _from_lower_triangle(lower, hermitian), np.zeros(len(lower)), 0
    while start < len(A):
        rest = A[start:, start:]
        size, chosen = _choose_block(rest)
        swap = [size - 1, chosen]
        rest[swap] = rest[swap[::-1]]
        rest[:, swap] = rest[:, swap[::-1]]
        if rest[:size, :size].any():
            rest[size:, :size] = rest[size:, :size] @ np.linalg.inv(rest[:size, :size])
            rest[size:, size:] -= rest[size:, :size] @ rest[:size, size:]
        pivots[start : start + size] = (start + chosen + 1) * (1 if size == 1 else -1)
        start += size
    return np.column_stack([np.tril(A), pivots])


def _blocks(pivots: Sequence[int]) -> Iterator[tuple[slice, list[int]]]:
    """Each block of D, and the two rows that were swapped for it."""
    start = 0
    while start < len(pivots):
        stop = start + (1 if pivots[start] > 0 else 2)
        if not stop <= abs(pivots[start]) <= len(pivots):
            raise RuntimeError(f"linalg.ldl_solve: {pivots[start]} is not a pivot that ldl_factor gives")
        yield slice(start, stop), [stop - 1, abs(pivots[start]) - 1]
        start = stop


def _solve_one(joined: Array, hermitian: bool) -> Array:
    size = len(joined)
    LD, X = joined[:, :size], joined[:, size + 1 :].copy()
    blocks = list(_blocks([int(each) for each in joined[:, size].real]))
    for block, swap in blocks:
        X[swap] = X[swap[::-1]]
        X[block.stop :] -= LD[block.stop :, block] @ X[block]
        D = _from_lower_triangle(LD[block, block], hermitian)
        X[block] = X[block] / D if len(D) == 1 else np.linalg.solve(D, X[block])
    for block, swap in reversed(blocks):
        X[block] -= _mirror(LD[block.stop :, block], hermitian) @ X[block.stop :]
        X[swap] = X[swap[::-1]]
    return X


def _for_each(name: str, function: Callable[..., Array], A: Tensor, columns: int, hermitian: bool) -> Tensor:
    def run(matrices: Array) -> Array:
        wide = matrices.astype(np.result_type(matrices.dtype, np.float64))
        results = np.empty((*wide.shape[:-1], columns), wide.dtype)
        for index in np.ndindex(wide.shape[:-2]):
            results[index] = function(wide[index], hermitian)
        return results

    return through_numpy(name, run, A, A.dtype)


# attrs: whether Hermitian. The factors have their pivots as one more column.
_FACTOR = without_derivative(
    "linalg_ldl_factor_ex",
    lambda A, attrs: _for_each("linalg.ldl_factor", _factor_one, A.tril(), A.shape[-1] + 1, attrs),
    "Use linalg.solve.",
)
# The operand is the factors, with the columns of B appended.
_SOLVE = without_derivative(
    "linalg_ldl_solve",
    lambda A, attrs: _for_each("linalg.ldl_solve", _solve_one, A, A.shape[-1] - A.shape[-2] - 1, attrs),
    "Use linalg.solve.",
)


def _factor(name: str, A: Tensor, hermitian: bool, check_errors: bool) -> LdlFactorsAndInfo:
    check_square(name, A)
    packed = apply(_FACTOR, A, attrs=bool(hermitian))
    LD, pivots = packed[..., :-1], cast(packed.detach()[..., -1].real, dtypes.int32).contiguous()
    info = first_of((diagonal_of(LD.detach()) == 0) & (pivots > 0))
    if check_errors:
        raise_failures(name, info, "the input matrix is singular: diagonal element {} of D is zero.")
    return LdlFactorsAndInfo(column_major(LD), pivots, info)


@export("torch.linalg", out=True, autocast=False)
def ldl_factor_ex(input: Tensor, *, hermitian: bool = False, check_errors: bool = False) -> LdlFactorsAndInfo:
    """`ldl_factor`, with the place of D's first zero as `info` instead of an error. Runs on the host."""
    return _factor("linalg.ldl_factor_ex", input, hermitian, check_errors)


@export("torch.linalg", out=True, autocast=False)
def ldl_factor(input: Tensor, *, hermitian: bool = False) -> LdlFactors:
    """L and D in one matrix, and the pivots, from the lower triangle. Runs on the host."""
    return LdlFactors(*_factor("linalg.ldl_factor", input, hermitian, check_errors=True)[:2])


@export("torch.linalg", out=True, autocast=False)
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """The X with `A @ X = B`, from the results of `ldl_factor(A)`. Runs on the host."""
    check_square("linalg.ldl_solve", LD)
    LD, B = system("linalg.ldl_solve", LD, B)
    if dtypes.is_differentiable(pivots.dtype) or pivots.shape != LD.shape[:-1]:
        raise RuntimeError(
            f"linalg.ldl_solve takes integer pivots of shape {tuple(LD.shape[:-1])}, "
            f"not {pivots.dtype} of shape {tuple(pivots.shape)}"
        )
    joined = cat([spread(LD.tril(), B), spread(pivots.to(LD)[..., None], B), spread(B, LD)], -1)
    return column_major(apply(_SOLVE, joined, attrs=bool(hermitian)))
