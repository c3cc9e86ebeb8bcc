"""The singular value decomposition. NumPy computes it on the host, and its derivatives run on the device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._api.export import export
from ..._core import apply, cast
from ..._core.autograd.tape import is_tracked
from ..._core.rules import BROADCAST, Rule, Spec
from ..._graph.host import Array
from ..._graph.layout import contiguous_format
from ..._graph.primitives import (
    Primitive,
)
from ..shape.join import cat
from .host import through_numpy
from .operands import check_matrices
from .parts import column_major, diagonal_row, quotient, with_diagonal
from .phases import check_phases
from .qr import qr

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export("torch.return_types")
class Decomposition(NamedTuple):
    """The result of `linalg.svd`."""

    U: Tensor
    S: Tensor
    Vh: Tensor


def _stacked(matrices: Array) -> Array:
    U, S, Vh = np.linalg.svd(matrices, full_matrices=False)
    return np.concatenate([U, S[..., None, :], Vh.mT.conj()], -2)


def _unstacked(stacked: Tensor, rows: int) -> tuple[Tensor, Tensor, Tensor]:
    return stacked[..., :rows, :], stacked[..., rows : rows + 1, :].real, stacked[..., rows + 1 :, :]


def _gaps(S: Tensor) -> Tensor:
    """S[j] ** 2 - S[i] ** 2, with ones on the diagonal."""
    return with_diagonal((S - S.mT) * (S + S.mT), S.new_ones(()))


def _gradient(g: Tensor, out: Tensor, spec: Spec) -> Tensor:
    rows, columns = spec.shape[-2:]
    (U, S, V), (of_U, of_S, of_V) = _unstacked(out, rows), _unstacked(g, rows)
    left, right = U.mH @ of_U, V.mH @ of_V
    check_phases("linalg.svd", left, right)
    off_diagonal = quotient((left - left.mH) * S + S.mT * (right - right.mH), _gaps(S))
    if U.dtype.is_complex:
        of_S = of_S + 0.5j * quotient(diagonal_row(left - right).imag, S)
    inner = with_diagonal(off_diagonal, of_S)
    if columns > rows:
        return U @ (inner @ V.mH + quotient(of_V - V @ right, S).mH)
    return (U @ inner + quotient(of_U - U @ left, S) if rows > columns else U @ inner) @ V.mH


def _tangent(operands: Sequence[Tensor], tangents: Sequence[Tensor], out: Tensor, attrs: None) -> Tensor:
    (change,) = tangents
    rows, columns = change.shape[-2:]
    U, S, V = _unstacked(out, rows)
    inner = U.mH @ change @ V
    diagonal = diagonal_row(inner)
    phase = 0.5j * quotient(diagonal.imag, S) if U.dtype.is_complex else S.new_zeros(())
    by_U = U @ with_diagonal(quotient(inner * S + S.mT * inner.mH, _gaps(S)), phase)
    by_V = V @ with_diagonal(quotient(S.mT * inner + inner.mH * S, _gaps(S)), -phase)
    if rows > columns:
        by_U = by_U + quotient(change @ V - U @ inner, S)
    if columns > rows:
        by_V = by_V + quotient(change.mH @ U - V @ inner.mH, S)
    return cat([by_U, cast(diagonal.real, U.dtype), by_V], -2)


# Gives U, S as a row, and V, one on top of the other
_SVD = Primitive(
    "linalg_svd",
    composite=lambda A, attrs: through_numpy("linalg.svd", _stacked, A, A.dtype),
    vjp=[Rule(_gradient)],
    jvp=_tangent,
    batch=BROADCAST,
)


def _completed(columns: Tensor) -> Tensor:
    """Orthonormal columns, with as many more as make a square. No derivative flows through those."""
    rows, count = columns.shape[-2:]
    return columns if rows == count else cat([columns, qr(columns.detach(), "complete").Q[..., count:]], -1)


@export("torch.linalg", out=True, autocast=False)
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> Decomposition:
    """Orthonormal U and Vh, and falling S, with `A = U @ diag(S) @ Vh`. Runs on the host, through NumPy.

    The vectors are unique only up to sign or phase, and may differ from PyTorch's. `driver` is ignored.
    """
    check_matrices("linalg.svd", A)
    U, S, V = _unstacked(apply(_SVD, A), A.shape[-2])
    if full_matrices:
        U, V = _completed(U), _completed(V)
    values = S.squeeze(-2).clone(memory_format=contiguous_format)
    return Decomposition(column_major(U), values, column_major(V.mH))


@export("torch.linalg", out=True, autocast=False)
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values, largest first. Runs on the host, through NumPy."""
    check_matrices("linalg.svdvals", A)
    if is_tracked(A):
        return svd(A, full_matrices=False).S
    return through_numpy("linalg.svdvals", np.linalg.svdvals, A, A.dtype.to_real())
