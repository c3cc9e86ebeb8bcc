"""Finds and reports the matrices that a factorization failed on."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._core import run_eagerly
from ..._graph import dtypes
from ..._graph.host import Array
from ..base.creation import arange
from .parts import read_batch

if TYPE_CHECKING:
    from ..._tensor import Tensor


class LinAlgError(RuntimeError):
    """A matrix is singular, is not positive-definite, or cannot be decomposed."""

    __module__ = "wgpu_tensor.linalg"


def first_of(failed: Tensor) -> Tensor:
    """LAPACK's `info`: the first true place in each row, counted from 1, or 0 if there is none."""
    steps = failed.shape[-1]
    if not steps:
        return failed.new_zeros(failed.shape[:-1], dtype=dtypes.int32)
    places = arange(1, steps + 1, dtype=dtypes.int32, device=failed.device)
    first = places.where(failed, steps + 1).amin(-1)
    return first.where(first <= steps, 0)


def raise_failures(name: str, info: Tensor, complaint: str) -> None:
    """Reads `info` back, for the whole batch under `vmap`. Its first failure fills the complaint's {}."""
    if not info.numel():
        return
    run_eagerly(f"waits for {name} to check its matrix, which the functions that end in _ex do not")
    raise_first(name, read_batch(info), complaint)


def raise_first(name: str, codes: Array, complaint: str) -> None:
    """Raises `complaint`, filled in with the first code that is not zero, if there is one."""
    failures = np.flatnonzero(codes)
    if failures.size:
        place = f" (Batch element {failures[0]}):" if codes.ndim else ""
        raise LinAlgError(f"{name}:{place} {complaint.format(codes.flat[failures[0]])}")
