"""The QR factorization, and products with the Householder reflectors that it is made of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..._api.export import export
from ..._core import apply, narrowed, on_one_device
from ..._core.autograd.tape import is_tracked
from ..._core.rules import BROADCAST, Rule, Spec
from ..._graph.layout import contiguous_format
from ..._graph.primitives import (
    Primitive,
)
from ..base.creation import eye
from ..shape.join import cat
from .operands import check_matrices
from .parts import (
    LARGEST_TRIANGLE,
    column_major,
    diagonal_mask,
    identity_like,
    lower_half,
    panel_primitive,
    panels,
    with_extra_column,
    without_derivative,
)
from .triangular import UNIT_LOWER, UNIT_UPPER, UPPER, divide, divide_right

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export("torch.return_types")
class Reflectors(NamedTuple):
    """The result of `geqrf`."""

    a: Tensor
    tau: Tensor


@export("torch.return_types")
class QAndR(NamedTuple):
    """The result of `linalg.qr`."""

    Q: Tensor
    R: Tensor


def _reflected(reflectors: Reflectors, B: Tensor, adjoint: bool = False) -> Tensor:
    """Q @ B, or Q.mH @ B, where Q is the product of the reflectors.

    A run of them with vectors V multiplies out to I - V @ inv(I + tau * triu(V.mH @ V, 1)) @ (tau * V.mH).
    """
    packed, tau = reflectors
    starts = range(0, tau.shape[-1], LARGEST_TRIANGLE) or [0]  # with none, the result still has a gradient
    for start in starts if adjoint else reversed(starts):
        scales = tau[..., start : start + LARGEST_TRIANGLE, None]
        run = packed[..., start:, start : start + scales.shape[-2]]
        V = run.tril().masked_fill(diagonal_mask(run), 1)
        weights = (scales.conj() if adjoint else scales) * V.mH
        rows = B[..., start:, :]
        rows = rows - V @ divide(weights @ V, UNIT_LOWER if adjoint else UNIT_UPPER, weights @ rows)
        B = cat([B[..., :start, :], rows], -2) if start else rows
    return B


def _split(packed: Tensor) -> Reflectors:
    a = packed[..., :-1]
    return Reflectors(a, packed[..., : min(a.shape[-2:]), -1])


def _find_reflectors(A: Tensor, attrs: None = None) -> Tensor:
    ranges = panels("linalg.qr", A)
    if ranges == [(0, A.shape[-1])]:
        return apply(QR_PANEL, A)
    packed = with_extra_column(A)
    work = packed[..., :-1]
    for start, stop in ranges:
        panel = _split(apply(QR_PANEL, work[..., start:, start:stop]))
        work[..., start:, stop:] = _reflected(panel, work[..., start:, stop:], adjoint=True)
        work[..., start:, start:stop], packed[..., start:stop, -1] = panel
    return packed


def _factor(A: Tensor, attrs: int) -> Tensor:
    reflectors = _split(_find_reflectors(A))
    axes = eye(A.shape[-2], attrs, dtype=A.dtype, device=A.device).expand(*A.shape[:-1], attrs)
    return cat([_reflected(reflectors, axes), reflectors.a[..., :attrs, :].triu().mT], -2)


def _unstacked(stacked: Tensor, rows: int) -> QAndR:
    return QAndR(stacked[..., :rows, :], stacked[..., rows:, :].mT)


def _differentiable_parts(stacked: Tensor, rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """Q, the leading square of R, and the rest of R."""
    Q, R = _unstacked(stacked, rows)
    size = Q.shape[-1]
    if size > R.shape[-1]:
        raise RuntimeError("linalg.qr: mode='complete' has no derivative for a tall matrix. Use 'reduced'.")
    return Q, R[..., :size], R[..., size:]


def _gradient(g: Tensor, out: Tensor, spec: Spec) -> Tensor:
    Q, square, rest = _differentiable_parts(out, spec.shape[-2])
    of_Q, of_square, of_rest = _differentiable_parts(g, spec.shape[-2])
    of_right = Q @ of_rest
    of_Q = of_Q - of_right @ rest.mH
    half = lower_half(square @ of_square.mH - of_Q.mH @ Q)
    return cat([divide_right(of_Q + Q @ (half + half.mH), square, UPPER, adjoint=True), of_right], -1)


def _tangent(operands: Sequence[Tensor], tangents: Sequence[Tensor], out: Tensor, size: int) -> Tensor:
    (change,) = tangents
    Q, square, rest = _differentiable_parts(out, change.shape[-2])
    scaled = divide_right(change[..., :size], square, UPPER)
    turned = Q.mH @ scaled
    growth = lower_half(turned + turned.mH).mH
    by_Q = scaled - Q @ growth
    by_rest = Q.mH @ (change[..., size:] - by_Q @ rest)
    return cat([by_Q, (growth @ square).mT, by_rest.mT], -2)


QR_PANEL = panel_primitive("qr_panel", 1)  # the extra column: each reflector's tau
# Gives R and the vectors in one matrix, with tau as one more column
_REFLECTORS = without_derivative("geqrf", _find_reflectors, "Use linalg.qr.")

# Gives Q on top of R.mT; attrs: how many columns Q has
_QR = Primitive("linalg_qr", composite=_factor, vjp=[Rule(_gradient)], jvp=_tangent, batch=BROADCAST)


@export("torch.linalg", out=True, autocast=False)
def qr(A: Tensor, mode: str = "reduced") -> QAndR:
    """Orthonormal columns and an upper triangle with `A = Q @ R`, with LAPACK's signs.

    Q has min(rows, columns) columns, is square if `mode` is "complete", and is empty if it is "r".
    """
    check_matrices("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    size = A.shape[-2] if mode == "complete" else min(A.shape[-2:])
    if mode == "r" and not is_tracked(A):
        return QAndR(A.new_empty(0), column_major(geqrf(A).a[..., :size, :].triu()))
    Q, R = _unstacked(apply(_QR, A, attrs=size), A.shape[-2])
    return QAndR(A.new_empty(0) if mode == "r" else column_major(Q), column_major(R))


@export(out=True, autocast=False)
def geqrf(input: Tensor) -> Reflectors:
    """R, with the vectors of Q's reflectors below its diagonal, and their scales. It has no derivative."""
    check_matrices("geqrf", input)
    a, tau = _split(apply(_REFLECTORS, input))
    return Reflectors(column_major(a), tau.clone(memory_format=contiguous_format))


def _given_reflectors(name: str, a: Tensor, tau: Tensor) -> Reflectors:
    check_matrices(name, a)
    a, tau = narrowed(a, tau)
    if tau.dtype is not a.dtype:
        raise RuntimeError(f"{name}: tau must have the input's dtype, {a.dtype}, not {tau.dtype}")
    if not tau.ndim or tau.shape[:-1] != a.shape[:-2] or tau.shape[-1] > min(a.shape[-2:]):
        raise RuntimeError(
            f"{name}: tau must hold a number for each reflector of each matrix, but has shape "
            f"{tuple(tau.shape)} beside {tuple(a.shape)}"
        )
    return Reflectors(*on_one_device((a, tau)))


@export("torch.linalg", out=True, autocast=False)
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The first columns of the product of the reflectors that `geqrf` gives."""
    reflectors = _given_reflectors("linalg.householder_product", input, tau)
    if input.shape[-2] < input.shape[-1]:
        raise RuntimeError(
            f"linalg.householder_product takes no more columns than rows, but got shape {tuple(input.shape)}"
        )
    return column_major(_reflected(reflectors, identity_like(reflectors.a).expand(input.shape)))


@export(out=True, autocast=False)
def ormqr(
    input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    """`Q @ input3`, or `input3 @ Q`, where `geqrf` gave the first two. `transpose` puts Q.mH in Q's place."""
    input, input2, input3 = narrowed(input, input2, input3)
    reflectors = _given_reflectors("ormqr", input, input2)
    check_matrices("ormqr", input3)
    B = input3 if left else input3.mH
    if B.shape[:-1] != input.shape[:-1] or B.dtype is not input.dtype:
        raise RuntimeError(
            f"ormqr: cannot multiply {input3.dtype} of shape {tuple(input3.shape)} by the reflectors in "
            f"{input.dtype} of shape {tuple(input.shape)}"
        )
    product = _reflected(reflectors, B, adjoint=bool(transpose) == bool(left))
    return column_major(product if left else product.mH)
