"""Moves between a dtype's stored bits and NumPy arrays that can be computed with."""

from __future__ import annotations

from functools import cache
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
    if of in dtypes.FLOAT8:
        return np.asarray(_float8_values(of)[stored])
    return stored.astype(np.float32) if of is dtypes.float16 else stored


def encode(values: Any, of: dtype) -> Array:
    """Rounds or wraps values to a dtype's stored bits. The result may share memory with `values`."""
    array = np.asarray(values)
    if array.dtype.kind == "c" and not of.is_complex and of is not dtypes.bool_:
        array = array.real
    with np.errstate(all="ignore"):
        if of is dtypes.bfloat16:
            return _round_to_bfloat16(array.astype(np.float32))
        if of in dtypes.FLOAT8:
            return _round_to_float8(array.astype(np.float32), of)
        if array.dtype.kind == "f" and of._category is dtypes.Category.INTEGER and of.itemsize < 4:
            array = array.astype(np.int32)  # so that out-of-range values wrap alike on every machine
        return array.astype(of._storage, copy=False)


def _round_to_bfloat16(values: Array) -> Array:
    bits = values.view(np.uint32)
    to_nearest_even = np.uint32(0x7FFF) + ((bits >> np.uint32(16)) & np.uint32(1))
    return np.where(np.isnan(values), 0x7FC0, (bits + to_nearest_even) >> np.uint32(16)).astype(np.uint16)


@cache
def _float8_values(of: dtype) -> Array:
    """By code. e5m2 is the high byte of a float16. e4m3fn has no infinity, and NaN only for all ones."""
    codes = np.arange(256, dtype=np.uint16)
    if of is dtypes.float8_e5m2:
        return (codes << 8).view(np.float16).astype(np.float32)
    sizes = ((codes & 127) << 7).view(np.float16).astype(np.float32) * 2**8  # the biases are 15 and 7
    return np.where(codes & 127 == 127, np.float32("nan"), np.where(codes & 128, -sizes, sizes))


def _round_to_float8(values: Array, of: dtype) -> Array:
    """To the nearest, and a tie to the even code. e5m2 overflows to infinity, and e4m3fn saturates."""
    sizes = _float8_values(of)[:128]
    sizes = sizes[np.isfinite(sizes)]
    if of is dtypes.float8_e5m2:
        sizes = np.append(sizes, np.float32(2**16))  # where the code of infinity lies
    middles = (sizes[:-1] + sizes[1:]) / 2
    below, above = (np.searchsorted(middles, np.abs(values), side) for side in ("left", "right"))
    codes = np.where(np.isnan(values), 127, np.where(below & 1, above, below))
    return (codes | np.signbit(values) << 7).astype(np.uint8)


def strided(flat: Array, layout: Layout, offset: int) -> Array:
    """A view of flat storage."""
    if not layout.numel:
        return np.empty(layout.shape, flat.dtype)
    strides = [stride * flat.itemsize for stride in layout.strides]
    return np.ndarray(layout.shape, flat.dtype, flat.data, offset * flat.itemsize, strides)
