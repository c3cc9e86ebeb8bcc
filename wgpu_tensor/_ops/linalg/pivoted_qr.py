"""QR with column pivoting, on the host: how `lstsq`'s "gelsy" driver decides a rank."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._core.rules import BROADCAST
from ..._graph.host import Array
from ..._graph.primitives import Primitive
from .host import through_numpy

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _extended(estimate: float, vector: Array, column: Array, pivot: float, which: int) -> tuple[float, Array]:
    """One step of incremental condition estimation, for R's largest (0) or smallest (1) singular value.

    `estimate` is the length of `vector @ R`. R gains `column` above its new diagonal element `pivot`.
    """
    U, S, _ = np.linalg.svd(np.array([[estimate, vector @ column], [0, pivot]]))
    old_share, new_share = U[:, which].conj()
    return S[which], np.append(old_share * vector, new_share)


def _leading_basis(matrix: Array, rcond: float) -> Array:
    rest = matrix.astype(np.promote_types(matrix.dtype, np.float64))
    steps = min(rest.shape)
    Q, R = np.zeros_like(rest[:, :steps]), np.zeros_like(rest[:steps])
    for step in range(steps):
        lengths = np.linalg.norm(rest, axis=0)
        chosen = lengths.argmax()
        pivot = lengths[chosen]
        if step == 0:
            extremes = [(pivot, np.ones(1))] * 2
        else:
            extremes = [_extended(*each, R[:step, chosen], pivot, at) for at, each in enumerate(extremes)]
        (largest, _), (smallest, _) = extremes
        if pivot == 0 or smallest < rcond * largest:
            break
        Q[:, step] = rest[:, chosen] / pivot
        R[step] = Q[:, step].conj() @ rest
        rest -= np.outer(Q[:, step], R[step])
        rest[:, chosen] = 0
    return Q


def _for_each_matrix(A: Tensor, attrs: float) -> Tensor:
    each = np.vectorize(lambda matrix: _leading_basis(matrix, attrs), signature="(m,n)->(m,k)")
    return through_numpy("linalg.lstsq", each, A, A.dtype)


# Q's columns for as long as R's estimated condition is within 1 / rcond, and then zeros. attrs: rcond.
LEADING_BASIS = Primitive("linalg_leading_basis", composite=_for_each_matrix, batch=BROADCAST)
