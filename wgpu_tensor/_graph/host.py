"""Moves between a dtype's stored bits and NumPy arrays that can be computed with."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import dtypes
from .dtypes import dtype
from .layout import Layout

Array: TypeAlias = NDArray[Any]


def decode(stored: Array, of: dtype) -> Array:
    """The values of stored bits. Half types widen to float32, in which the GPU computes them too."""
    if of is dtypes.bfloat16:
        return np.asarray(stored.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return stored.astype(np.float32) if of is dtypes.float16 else stored


def encode(values: Any, of: dtype) -> Array:
    """Rounds or wraps values to a dtype's stored bits. The result may share memory with `values`."""
    array = np.asarray(values)
    if array.dtype.kind == "c" and not of.is_complex and of is not dtypes.bool_:
        array = array.real
    with np.errstate(all="ignore"):
        if of is dtypes.bfloat16:
            return _round_to_bfloat16(array.astype(np.float32))
        if array.dtype.kind == "f" and of._category is dtypes.Category.INTEGER and of.itemsize < 4:
            array = array.astype(np.int32)  # so that out-of-range values wrap alike on every machine
        return array.astype(of._storage, copy=False)


def _round_to_bfloat16(values: Array) -> Array:
    bits = values.view(np.uint32)
    to_nearest_even = np.uint32(0x7FFF) + ((bits >> np.uint32(16)) & np.uint32(1))
    return np.where(np.isnan(values), 0x7FC0, (bits + to_nearest_even) >> np.uint32(16)).astype(np.uint16)


def strided(flat: Array, layout: Layout, offset: int) -> Array:
    """A view of flat storage."""
    if not layout.numel:
        return np.empty(layout.shape, flat.dtype)
    strides = [stride * flat.itemsize for stride in layout.strides]
    return np.ndarray(layout.shape, flat.dtype, flat.data, offset * flat.itemsize, strides)
