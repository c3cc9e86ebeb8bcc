"""Matrix helpers that the factorizations and solvers share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from ..._core import chunks, read
from ..._core.rules import BROADCAST, Rule
from ..._graph import dtypes
from ..._graph.host import Array
from ..._graph.layout import broadcast_shapes, contiguous, contiguous_format, permuted
from ..._graph.primitives import (
    Operands,
    Primitive,
    Signature,
)
from ..base.creation import eye
from ..shape.join import cat

if TYPE_CHECKING:
    from ..._tensor import Tensor

LARGEST_TRIANGLE = 64  # rows in the largest triangular system that one kernel solves
PANEL_WIDTHS = (48, 32, 16, 8, 4, 2, 1)


def without_derivative(name: str, composite: Callable[..., Tensor], way_out: str) -> Primitive:
    """One for which both modes of differentiation raise, and name what to use instead."""

    def refuse(*unused: Any) -> NoReturn:
        raise NotImplementedError(f"{name} has no derivative. {way_out}")

    return Primitive(name, composite=composite, vjp=[Rule(refuse)], jvp=refuse, batch=BROADCAST)


def panel_primitive(name: str, extra_columns: int) -> Primitive:
    """Factors matrices of few columns, in LAPACK's packed form. The result is column-major.

    An extra column holds one more number for each step of the factorization, and then zeros.
    """

    def signature(operands: Operands, attrs: Any) -> Signature:
        *batch, rows, columns = operands[0].shape
        stored = (*batch, columns + extra_columns, rows)
        transposed = (*range(len(batch)), len(batch) + 1, len(batch))
        return Signature(permuted(contiguous(stored), transposed), stored, operands, attrs)

    return Primitive(name, signature, in_chunks=chunks.WHOLE_MATRICES)


def panels(name: str, A: Tensor) -> list[tuple[int, int]]:
    """The ranges of columns in which a factorization goes down the diagonal."""
    rows, steps, tallest = A.shape[-2], min(A.shape[-2:]), A._executor.tallest_panel
    if rows > tallest(1):
        raise RuntimeError(f"{name}: {A.device} factors at most {tallest(1):,} rows, but got {rows:,}")
    width = next(each for each in PANEL_WIDTHS if rows <= tallest(each))
    return [(start, min(start + width, steps)) for start in range(0, steps, width)]


def column_major(A: Tensor) -> Tensor:
    """A copy with the strides that LAPACK, and so PyTorch, gives its results."""
    return A.mT.clone(memory_format=contiguous_format).mT


def with_extra_column(A: Tensor) -> Tensor:
    """A copy to factor in. It is column-major, so that one binding reaches a panel of any matrix."""
    return cat([A.mT, A.new_zeros(*A.shape[:-2], 1, A.shape[-2])], -2).mT


def read_batch(tensor: Tensor) -> Array:
    """A tensor's values; under `vmap`, those of the whole batch."""
    while tensor._level is not None:
        tensor = tensor._inner
    return read(tensor)


def spread(A: Tensor, other: Tensor) -> Tensor:
    """`A`, expanded to the batch that it shares with `other`."""
    return A.expand(*broadcast_shapes(A.shape[:-2], other.shape[:-2]), *A.shape[-2:])


def identity_like(A: Tensor) -> Tensor:
    """One matrix of the shape of those in `A`."""
    return eye(A.shape[-2], A.shape[-1], dtype=A.dtype, device=A.device)


def diagonal_mask(A: Tensor) -> Tensor:
    """One bool matrix of the shape of those in `A`, true on its diagonal."""
    return eye(A.shape[-2], A.shape[-1], dtype=dtypes.bool_, device=A.device)


def diagonal_of(A: Tensor) -> Tensor:
    """The diagonal of each matrix: (..., n)."""
    return A.diagonal(0, -2, -1)


def diagonal_row(A: Tensor) -> Tensor:
    """The diagonal of each matrix, as a row: (..., 1, n)."""
    return diagonal_of(A)[..., None, :]


def with_diagonal(A: Tensor, values: Tensor) -> Tensor:
    """Square matrices, with their diagonals replaced by a row of values each."""
    return values.where(diagonal_mask(A), A)


def lower_half(A: Tensor) -> Tensor:
    """The lower triangle with its diagonal halved: of a Hermitian matrix, the T that makes it T + T.mH."""
    return (A / 2).where(diagonal_mask(A), A.tril())


def tied_to(value: Tensor, source: Tensor) -> Tensor:
    """`value`, on the tape with a derivative of zero by `source`."""
    return value.where(source.new_ones((), dtype=dtypes.bool_), source)


def quotient(top: Tensor, bottom: Tensor) -> Tensor:
    """`top / bottom`, where 0 / 0 is 0: a result that the loss never used must not spoil its gradient."""
    return top / bottom.where((bottom != 0) | (top != 0), 1)
