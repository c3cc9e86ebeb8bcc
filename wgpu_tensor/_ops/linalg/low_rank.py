"""Truncated singular value decompositions, by the randomized method of Halko, Martinsson and Tropp.

Only the decomposition of a matrix of `q` rows runs on the host.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._api.export import export
from ..._graph import dtypes
from ..random.generator import randn
from .operands import check_matrices
from .qr import qr
from .singular_values import svd

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export(autocast=False)
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V of `q` columns, such that `U @ diag(S) @ V.mH` is near `A - M`."""
    check_matrices("svd_lowrank", A)
    A = A if M is None else A - M
    if A.shape[-2] < A.shape[-1]:
        return svd_lowrank(A.mH, q, niter)[::-1]
    basis = qr(A @ randn(A.shape[-1], 6 if q is None else q, dtype=A.dtype, device=A.device)).Q
    for _ in range(2 if niter is None else niter):
        basis = qr(A @ qr(A.mH @ basis).Q).Q
    U, S, Vh = svd(basis.mH @ A, full_matrices=False)
    return basis @ U, S, Vh.mH


@export()
def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean. The columns of V are the principal directions."""
    A = A if dtypes.is_differentiable(A.dtype) else A.float()
    check_matrices("pca_lowrank", A)
    most = min(A.shape[-2:])
    if (q is not None and not 0 <= q <= most) or niter < 0:
        raise ValueError(f"pca_lowrank needs 0 <= q <= {most} and niter >= 0, but got {q} and {niter}")
    return svd_lowrank(A, min(6, most) if q is None else q, niter, A.mean(-2, True) if center else None)
