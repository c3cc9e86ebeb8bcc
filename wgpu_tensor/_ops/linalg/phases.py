"""Refuses the gradient of a loss that depends on the arbitrary phase of a complex eigenvector."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._core.mode import MODE
from ..shape.join import stack
from .parts import diagonal_of

if TYPE_CHECKING:
    from ..._tensor import Tensor

_ABSOLUTE_TOLERANCE = 1e-2
_RELATIVE_TOLERANCE = 1e-4


def check_phases(name: str, *overlaps: Tensor) -> None:
    """Each of `overlaps` is `vectors.mH @ gradient`, for vectors that can only change phase together."""
    if not overlaps[0].dtype.is_complex or MODE.get().level is not None:  # a transform may forbid the read
        return
    stacked = stack(overlaps).detach()
    slopes = diagonal_of(stacked).imag.sum(0)
    sizes = stacked.abs().sum((0, -2))
    if (slopes.abs() > _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * sizes).any():
        raise RuntimeError(
            f"{name}: complex vectors are unique only up to a phase, and this loss depends on that phase, "
            "so its gradient is ill-defined."
        )
