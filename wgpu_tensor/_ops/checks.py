"""Checks of a tensor's values that cost no read-back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._autograd.levels import running_levels

if TYPE_CHECKING:
    from .._tensor import Tensor


def provided(condition: Tensor, result: Tensor, complaint: str) -> Tensor:
    """`result`, if all of `condition` holds.

    The CPU raises RuntimeError at once. The GPU sets its flag for a bad index, which the next read raises.
    """
    holds = condition.all()
    if holds.is_cuda or any(level.batches for level in running_levels()):
        return result.where(holds.gather(0, holds.int() - 1), 0)
    if not holds:
        raise RuntimeError(complaint)
    return result
