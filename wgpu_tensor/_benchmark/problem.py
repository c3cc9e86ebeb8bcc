"""What a workload is: one operation at a ladder of sizes, with NumPy's answer to each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .._graph.host import Array
from .operands import Operand

# The limit that a workload is held against. Its work is in floating-point operations, or in bytes.
Bound: TypeAlias = Literal["arithmetic", "memory"]


class WrongResult(Exception):
    pass


class Problem(NamedTuple):
    """Each row of the repeating operands gives one slice of the result, along `row_dim`."""

    size: str
    work: int
    operands: Sequence[Operand]
    run: Callable[..., Any]  # of a library's module, then the operands as its tensors
    answer: Callable[..., Array]  # of the operands' distinct rows, in float64
    row_dim: int = 0
    scratch_bytes: int = 0  # the largest temporary, where that outgrows the operands

    @property
    def largest_bytes(self) -> int:
        return max(self.scratch_bytes, *(each.size_bytes for each in self.operands))

    @property
    def tolerance(self) -> float:
        return 5e-3 if any(each.format == "float16" for each in self.operands) else 1e-3


class Workload(NamedTuple):
    name: str
    bound: Bound
    ladder: Sequence[Problem]  # from the smallest up

    def largest(self, most_work: float, most_bytes: int) -> Problem:
        """The largest problem within both, or else the smallest."""
        fitting = [
            each for each in self.ladder if each.work <= most_work and each.largest_bytes <= most_bytes
        ]
        return fitting[-1] if fitting else self.ladder[0]


def doublings(first: int, last: int) -> list[int]:
    return [first << step for step in range((last // first).bit_length())]


def check(got: Array, want: Array, tolerance: float) -> None:
    if got.shape != want.shape:
        raise WrongResult(f"the result has shape {got.shape}, and NumPy's has {want.shape}")
    error = np.abs(got - want).max() / np.abs(want).max()
    if not error <= tolerance:  # also if it is NaN
        raise WrongResult(f"the result differs from NumPy's by {error:.1e} of its largest value")
