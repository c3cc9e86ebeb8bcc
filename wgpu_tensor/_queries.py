"""Questions about tensors that compute nothing."""

from __future__ import annotations

from typing import TypeGuard

from ._graph import dtypes
from ._tensor import Tensor


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    return isinstance(obj, Tensor)


def is_floating_point(input: Tensor) -> bool:
    return input.dtype.is_floating_point


def is_complex(input: Tensor) -> bool:
    return input.dtype.is_complex


def numel(input: Tensor) -> int:
    return input.numel()


def get_default_dtype() -> dtypes.dtype:
    """Always float32."""
    return dtypes.float32
