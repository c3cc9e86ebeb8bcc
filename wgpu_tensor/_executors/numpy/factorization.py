"""The primitives of `_graph/factorization.py` in NumPy, a column at a time across the whole batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._graph.host import Array
from ..._graph.node import Node


def _widened(values: Array) -> Array:
    return values.astype(np.result_type(values.dtype, np.float64))


def _stored(node: Node, work: Array, extra: Array) -> Array:
    return np.concatenate([work, extra[..., None]], -1).mT.reshape(node.shape)


def _cholesky_panel(node: Node, panel: Array) -> Array:
    work = np.tril(_widened(panel))
    for step in range(work.shape[-1]):
        column = work[..., step:, step]
        column -= (work[..., step:, :step] @ work[..., step, :step, None].conj())[..., 0]
        pivot = column[..., :1].real
        root = np.sqrt(np.where(pivot > 0, pivot, np.nan))
        column /= root
        column[..., :1] = root
    return work.mT


def _lu_panel(node: Node, panel: Array) -> Array:
    work = panel.reshape(-1, *panel.shape[-2:]).copy()
    pivots, each = np.zeros(work.shape[:2], work.dtype), np.arange(len(work))
    for step in range(min(work.shape[1:])):
        column = work[:, step:, step]
        chosen = step + (np.abs(column.real) + np.abs(column.imag)).argmax(-1) * node.attrs
        work[each, step], work[each, chosen] = work[each, chosen], work[each, step]
        pivots[:, step] = chosen + 1
        pivot, below = column[:, :1], column[:, 1:]
        below[...] = np.where(pivot == 0, below, np.where(below == pivot, 1, below / pivot))
        work[:, step + 1 :, step + 1 :] -= below[:, :, None] * work[:, None, step, step + 1 :]
    return _stored(node, work, pivots)


def _qr_panel(node: Node, panel: Array) -> Array:
    work = _widened(panel)
    taus = np.zeros(work.shape[:-1], work.dtype)
    for step in range(min(work.shape[-2:])):
        column, rest = work[..., step:, step], work[..., step:, step + 1 :]
        head = column[..., :1].copy()
        reflects = column[..., 1:].any(-1, keepdims=True) | (head.imag != 0)
        largest = np.abs(column).max(-1, keepdims=True)
        length = largest * np.linalg.norm(column / largest, axis=-1, keepdims=True)
        image = np.where(reflects, -np.copysign(length, head.real), head)
        taus[..., step, None] = tau = np.where(reflects, (image - head) / image, 0)
        column /= np.where(reflects, head - image, 1)
        column[..., :1] = 1
        rest -= (tau.conj() * column)[..., None] * (column.conj()[..., None, :] @ rest)
        column[..., :1] = image
    return _stored(node, work, taus)


def _substitute(node: Node, matrix: Array, right: Array) -> Array:
    upper, unit = node.attrs
    solution = _widened(right)
    rows = range(matrix.shape[-1])
    for row in reversed(rows) if upper else rows:
        known = slice(row + 1, None) if upper else slice(row)
        solution[..., row, None, :] -= matrix[..., row, None, known] @ solution[..., known, :]
        if not unit:
            solution[..., row, :] /= matrix[..., row, row, None]
    return solution


def _row_order(node: Node, pivots: Array) -> Array:
    sources = np.broadcast_to(np.arange(node.attrs.rows), node.shape)
    steps = range(pivots.shape[-1])
    for step in steps if node.attrs.undone else reversed(steps):
        other = pivots[..., step, None] - 1
        sources = np.where(sources == step, other, np.where(sources == other, step, sources))
    return sources


FUNCTIONS: dict[str | None, Callable[..., Any]] = {
    "cholesky_panel": _cholesky_panel,
    "lu_panel": _lu_panel,
    "qr_panel": _qr_panel,
    "substitute": _substitute,
    "row_order": _row_order,
}
