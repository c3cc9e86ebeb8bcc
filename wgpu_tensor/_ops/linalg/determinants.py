"""Determinants, from the LU factors. None reads back, and none minds a singular matrix."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from ..._api.export import export
from ..._core import apply, cast
from ..._core.rules import BROADCAST, Rule
from ..._graph import dtypes
from ..._graph.primitives import (
    Primitive,
)
from ..base.creation import arange
from ..elementwise.checks import provided
from .lu import packed_factors, split
from .operands import check_square
from .parts import diagonal_mask, diagonal_row, identity_like, tied_to
from .solving import solve_with

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export("torch.return_types")
class SignAndLog(NamedTuple):
    """The result of `linalg.slogdet`."""

    sign: Tensor
    logabsdet: Tensor


def _signed_pivots(packed: Tensor) -> Tensor:
    """The row of numbers whose product is the determinant: U's diagonal, negated for each swap."""
    LU, pivots = split(packed)
    stayed = pivots == arange(1, LU.shape[-1] + 1, dtype=dtypes.int32, device=LU.device)
    return diagonal_row(LU).where(stayed[..., None, :], -diagonal_row(LU))


def _product(A: Tensor, packed: Tensor, attrs: None) -> Tensor:
    return _signed_pivots(packed).prod(-1, keepdim=True)


def _log_abs_det(A: Tensor, packed: Tensor, attrs: None) -> Tensor:
    return cast(_signed_pivots(packed).abs().log().sum(-1, keepdim=True), A.dtype)


def _inverse_transpose(A: Tensor, packed: Tensor) -> Tensor:
    return solve_with(A, packed, identity_like(A)).mT


def _if_regular(change: Tensor, is_regular: Tensor) -> Tensor:
    return provided(
        is_regular, change, "linalg.det: at a singular matrix, only the first derivative is implemented"
    )


# (A, whether it is regular), giving A. Its derivative raises at a singular matrix, where the derivative of
# the cofactors would be all rounding error.
_IF_REGULAR = Primitive(
    "linalg_det_cofactors",
    composite=lambda A, is_regular, attrs: A.clone(),
    vjp=[Rule(lambda g, y: _if_regular(g, y)), None],
    jvp=lambda operands, tangents, out, attrs: _if_regular(tangents[0], operands[1]),
    batch=BROADCAST,
)


def _cofactors(A: Tensor, packed: Tensor) -> Tensor:
    """det(A) * inv(A).mT, which is continuous: a zero pivot is replaced by one as small as rounding."""
    if not A.shape[-1]:
        return A
    LU = split(packed).LU
    sizes = diagonal_row(LU).abs()
    largest = LU.triu().abs().amax((-2, -1), keepdim=True)
    smallest = sizes.where(sizes != 0, largest.where(largest != 0, 1)).amin(-1, keepdim=True)
    nudge = cast(smallest * dtypes.finfo(sizes.dtype).eps, A.dtype)
    nudged = nudge.where(diagonal_mask(packed) & (packed == 0), packed)
    A = apply(_IF_REGULAR, A, (sizes != 0).all(-1, keepdim=True))
    return apply(_DET, A, nudged) * _inverse_transpose(A, nudged)


def _frobenius_product(slopes: Tensor, tangent: Tensor) -> Tensor:
    return (slopes * tangent).sum((-2, -1), keepdim=True)


# Both take (A, A's packed factors), as the solver does, and give 1 by 1 matrices.
_DET = Primitive(
    "linalg_det",
    composite=_product,
    vjp=[Rule(lambda g, x, y: g * _cofactors(x, y), holomorphic=True), None],
    jvp=lambda operands, tangents, out, attrs: _frobenius_product(_cofactors(*operands), tangents[0]),
    batch=BROADCAST,
)

# log(det(A) / sign), where the sign is held constant
_LOG_DET = Primitive(
    "linalg_slogdet",
    composite=_log_abs_det,
    vjp=[Rule(lambda g, x, y: g * _inverse_transpose(x, y), holomorphic=True), None],
    jvp=lambda operands, tangents, out, attrs: _frobenius_product(_inverse_transpose(*operands), tangents[0]),
    batch=BROADCAST,
)


@export("torch.linalg", out=True, autocast=False)
def det(A: Tensor) -> Tensor:
    """The determinant of each matrix. At a singular one it has a first derivative, and the rest raise."""
    check_square("linalg.det", A)
    return apply(_DET, A, packed_factors(A.detach())).squeeze(-2, -1)


@export("torch.linalg", out=True, autocast=False)
def slogdet(A: Tensor) -> SignAndLog:
    """Each determinant as `sign * exp(logabsdet)`, which cannot overflow. Zero is (0, -inf)."""
    check_square("linalg.slogdet", A)
    packed = packed_factors(A.detach())
    sign = _signed_pivots(packed).sgn().prod(-1).squeeze(-1)
    log = apply(_LOG_DET, A, packed).squeeze(-2, -1)
    if A.dtype.is_complex:
        return SignAndLog(sign * (log.imag * 1j).exp(), log.real.clone())
    return SignAndLog(tied_to(sign, log), log)


@export()
def logdet(input: Tensor) -> Tensor:
    """The logarithm of each determinant: NaN where a real one is negative."""
    sign, size = slogdet(input)
    return sign.log() + size if input.dtype.is_complex else size.masked_fill(sign < 0, math.nan)
