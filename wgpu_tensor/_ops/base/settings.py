"""PyTorch's settings for speed, which scripts make before they start. None changes what runs here."""

from __future__ import annotations

from ..._api.export import export
from ..._graph import dtypes

_matmul_precision = "highest"
_threads = 1


@export()
def set_float32_matmul_precision(precision: str) -> None:
    """Allows products to be less precise. None is: WebGPU has no TensorFloat-32."""
    global _matmul_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision must be 'highest', 'high' or 'medium', not {precision!r}")
    _matmul_precision = precision


@export()
def get_float32_matmul_precision() -> str:
    """The last value given to `set_float32_matmul_precision`; at first "highest"."""
    return _matmul_precision


@export()
def set_num_threads(count: int, /) -> None:
    """Has no effect on the work: the adapter, or NumPy, chooses its own threads."""
    global _threads
    if count < 1:
        raise RuntimeError(f"set_num_threads expects a positive integer, but got {count}")
    _threads = count


@export()
def get_num_threads() -> int:
    """The last value given to `set_num_threads`."""
    return _threads


@export()
def set_flush_denormal(mode: bool, /) -> bool:
    """False, which says that there is no such switch: the adapter decides."""
    return False


@export()
def set_default_dtype(d: dtypes.dtype) -> None:
    """Accepts float32, which is the only default."""
    if not isinstance(d, dtypes.dtype) or not d.is_floating_point:
        raise TypeError(f"the default dtype must be a floating point dtype, not {d!r}")
    if d is not dtypes.float32:
        raise NotImplementedError(f"The default dtype is always float32. Pass dtype={d} where it is wanted.")


@export()
def get_default_dtype() -> dtypes.dtype:
    """Always float32."""
    return dtypes.float32
