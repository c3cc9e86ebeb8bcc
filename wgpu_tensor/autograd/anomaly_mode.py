"""PyTorch's search for NaN in a backward pass. It is not implemented, but a script that asks goes on."""

from __future__ import annotations

import warnings
from contextlib import AbstractContextManager, nullcontext

__all__ = ["detect_anomaly", "set_detect_anomaly"]

_ADVICE = "Anomaly detection is not implemented. Look for NaN with Tensor.register_hook."


def set_detect_anomaly(mode: bool, check_nan: bool = True) -> AbstractContextManager[None]:
    """Warns if `mode` is true, and changes nothing."""
    if mode:
        warnings.warn(_ADVICE, stacklevel=2)
    return nullcontext()


def detect_anomaly(check_nan: bool = True) -> AbstractContextManager[None]:
    """Warns, and changes nothing."""
    warnings.warn(_ADVICE, stacklevel=2)
    return nullcontext()
