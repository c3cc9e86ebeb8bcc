"""The settings that scripts make before they start. Those for speed change nothing here."""

from __future__ import annotations

from ..._api.export import export
from ..._core import run_eagerly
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
    """Sets the dtype of Python floats, and of new tensors that name none. float64 puts those on the CPU."""
    if not isinstance(d, dtypes.dtype) or not d.is_floating_point or d in dtypes.FLOAT8:
        raise TypeError(f"the default dtype must be a floating point dtype of 16 bits or more, not {d!r}")
    run_eagerly("sets the default dtype")
    dtypes.set_default(d)


@export()
def get_default_dtype() -> dtypes.dtype:
    """The last one given to `set_default_dtype`; at first float32."""
    return dtypes.default()
