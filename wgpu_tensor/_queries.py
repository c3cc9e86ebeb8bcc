"""Questions about tensors that compute nothing."""

from __future__ import annotations

from ._core import is_tensor as is_tensor
from ._graph import dtypes
from ._tensor import Tensor


def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is float16, bfloat16, float32 or float64."""
    return input.dtype.is_floating_point


def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex64 or complex128."""
    return input.dtype.is_complex


def numel(input: Tensor) -> int:
    """The number of elements: the product of the sizes."""
    return input.numel()


def get_default_dtype() -> dtypes.dtype:
    """Always float32."""
    return dtypes.float32
