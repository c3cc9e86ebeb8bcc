"""Refuses the gradient of a loss that depends on the arbitrary phase of a complex eigenvector."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._mode import MODE
from .parts import diagonal_of

if TYPE_CHECKING:
    from ..._tensor import Tensor

_TOLERANCE = 1e-2


def check_phases(name: str, *overlaps: Tensor) -> None:
    """Each of `overlaps` is `vectors.mH @ gradient`, for vectors that can only change phase together."""
    if not overlaps[0].dtype.is_complex or MODE.get().level is not None:  # a transform may forbid the read
        return
    slope = sum(diagonal_of(each.detach()).imag for each in overlaps)
    size = sum(each.detach().abs().sum((-2, -1))[..., None] for each in overlaps)
    if (abs(slope) > _TOLERANCE * (1 + size * _TOLERANCE)).any():
        raise RuntimeError(
            f"{name}: complex vectors are unique only up to a phase, and this loss depends on that phase, "
            "so its gradient is ill-defined."
        )
