"""PyTorch's choice among attention kernels. Here the operands' shapes choose, so it has no effect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(Enum):
    """The names of PyTorch's kernels."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextmanager
def sdpa_kernel(backends: SDPBackend | Sequence[SDPBackend], set_priority: bool = False) -> Iterator[None]:
    """A context within which attention runs as it does anywhere else."""
    if not all(
        isinstance(each, SDPBackend) for each in (backends if isinstance(backends, Sequence) else [backends])
    ):
        raise TypeError(f"sdpa_kernel takes an SDPBackend or a list of them, not {backends!r}")
    yield
