"""Python and NumPy numbers as the scalar operands that primitives take."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._core import is_tensor, supplied
from ..._graph import dtypes
from ..._graph.dtypes import OF_PYTHON, Category, dtype
from ..._graph.node import Supplied


def as_number(given: Any) -> Any:
    """A plain Python number, also from a tensor or an array of one element. A `Supplied` is kept."""
    if type(given) in OF_PYTHON or type(given) is Supplied:
        return given
    if is_tensor(given) or isinstance(given, np.generic | np.ndarray):
        return given.item()
    for python_type in OF_PYTHON:  # a subclass, such as an IntEnum
        if isinstance(given, python_type):
            return python_type(given)
    raise TypeError(f"expected a Tensor or a number, but got {type(given).__name__}")


def scalar_for(value: Any, of: dtype) -> Any:
    """A number as the Python type that kernels take for a dtype. Integers wrap."""
    if type(value) is Supplied:
        source: Any = value
        if type(source.value) is of._python:
            return value
        return supplied(lambda: scalar_for(source.value, of))
    convert: Any = of._python
    value = convert(value)
    if of._category is not Category.INTEGER:
        return value
    if not -(1 << 63) <= value < 1 << 64:
        raise OverflowError(f"{value} does not fit in 64 bits")
    count = 1 << (8 * of.itemsize)
    lowest = -count // 2 if of.is_signed else 0
    return (value - lowest) % count + lowest


def checked_scalar(value: Any, of: dtype) -> Any:
    """A number to be stored, which must not overflow."""
    value = as_number(value)
    if type(value) is complex and not of.is_complex and not value.imag:
        value = value.real
    if type(value) is complex:
        fits = of.is_complex or of is dtypes.bool_
    elif type(value) is Supplied or of._category in (Category.BOOL, Category.COMPLEX):
        fits = True
    elif of.is_floating_point:
        fits = not math.isfinite(value) or abs(value) <= dtypes.finfo(of).max
    else:
        limits = dtypes.iinfo(of)
        wraps = not of.is_signed and isinstance(value, int)  # PyTorch takes -1 for 255, but not -1.0
        fits = (-limits.max if wraps else limits.min) <= value <= limits.max
    if not fits:
        raise RuntimeError(f"value {value} cannot be converted to {of} without overflow")
    return scalar_for(value, of)
