"""The settings that trade precision for speed in PyTorch. Here float32 is always computed in full."""

from __future__ import annotations

from .._graph import dtypes

_matmul_precision = "highest"


def set_float32_matmul_precision(precision: str) -> None:
    """Allows products to be less precise. None is: WebGPU has no TensorFloat-32."""
    global _matmul_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision must be 'highest', 'high' or 'medium', not {precision!r}")
    _matmul_precision = precision


def get_float32_matmul_precision() -> str:
    return _matmul_precision


def set_default_dtype(d: dtypes.dtype) -> None:
    """Accepts float32, which is the only default."""
    if not isinstance(d, dtypes.dtype) or not d.is_floating_point:
        raise TypeError(f"the default dtype must be a floating point dtype, not {d!r}")
    if d is not dtypes.float32:
        raise NotImplementedError(f"The default dtype is always float32. Pass dtype={d} where it is wanted.")
