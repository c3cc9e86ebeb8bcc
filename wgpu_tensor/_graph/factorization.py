"""The primitives that factor and solve small blocks. `_ops/linalg/` builds whole matrices out of them."""

from __future__ import annotations

from typing import Any, NamedTuple

from .dtypes import dtype, int32
from .layout import contiguous, permuted
from .primitives import Batched, Operands, Primitive, Signature


class Panel(Primitive):
    """Factors matrices of few columns, in LAPACK's packed form. The result is column-major.

    An extra column holds one more number for each step of the factorization, and then zeros.
    """

    def __init__(self, name: str, extra_columns: int) -> None:
        super().__init__(name)
        self._extra_columns = extra_columns

    def signature(self, operands: Operands, attrs: Any) -> Signature:
        *batch, rows, columns = operands[0].shape
        stored = (*batch, columns + self._extra_columns, rows)
        transposed = (*range(len(batch)), len(batch) + 1, len(batch))
        return Signature(permuted(contiguous(stored), transposed), stored, operands, attrs)


class Triangle(NamedTuple):
    """The part of a square matrix that counts."""

    upper: bool
    unit: bool = False  # whether ones stand in for the diagonal


class Swaps(NamedTuple):
    rows: int
    undone: bool  # whether they are made from last to first


class RowOrder(Primitive):
    """Where each row came from, after row i was swapped with row pivots[i] - 1 for each i. attrs: `Swaps`."""

    def signature(self, operands: Operands, attrs: Swaps) -> Signature:
        shape = (*operands[0].shape[:-1], attrs.rows)
        return Signature(contiguous(shape), shape, operands, attrs)

    def result_dtype(self, first: dtype, last: dtype, attrs: Swaps) -> dtype:
        return int32


ROW_ORDER = RowOrder("row_order")

# These four run only inside composites, below the tape and the transforms, and so have no rules.
CHOLESKY_PANEL = Panel("cholesky_panel", 0)  # NaN from the first pivot that is not positive
LU_PANEL = Panel("lu_panel", 1)  # the extra column: pivots, from 1. attrs: whether to pivot
QR_PANEL = Panel("qr_panel", 1)  # the extra column: each reflector's tau
SUBSTITUTE = Batched("substitute", columns_from=1)  # (A, B), giving X with A @ X = B. attrs: a `Triangle`
