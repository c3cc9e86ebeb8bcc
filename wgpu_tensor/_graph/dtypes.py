"""Element types, and PyTorch's rules for combining them."""

from __future__ import annotations

from enum import IntEnum
from functools import cache
from typing import Any, TypeAlias

import numpy as np

Number: TypeAlias = bool | int | float | complex


class Category(IntEnum):
    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


class dtype:
    """The type of a tensor's elements. Each exists once, so `is` and `==` agree."""

    __slots__ = (
        "_category",
        "_kind",
        "_name",
        "_python",
        "_storage",
        "is_complex",
        "is_floating_point",
        "is_signed",
        "itemsize",
    )

    def __init__(self, name: str, category: Category, storage: str, kind: str) -> None:
        self._name = name
        self._category = category
        self._storage = np.dtype(storage)  # how NumPy holds the bits
        self._kind = kind  # the WGSL type that kernels compute in; empty if the GPU has none
        self._python: type = (_bool, int, float, complex)[category]
        self.itemsize = self._storage.itemsize
        self.is_floating_point = category is Category.FLOAT
        self.is_complex = category is Category.COMPLEX
        self.is_signed = name != "bool" and not name.startswith("uint")
        BY_NAME[name] = self

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name

    def to_real(self) -> dtype:
        """The dtype of this one's real part: itself, unless it is complex."""
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> dtype:
        """The complex dtype whose parts hold this one's values."""
        return complex128 if self in (float64, complex128) else complex64


_bool = bool
BY_NAME: dict[str, dtype] = {}

bool_ = dtype("bool", Category.BOOL, "bool", "bool")
uint8 = dtype("uint8", Category.INTEGER, "uint8", "i32")
int8 = dtype("int8", Category.INTEGER, "int8", "i32")
int16 = dtype("int16", Category.INTEGER, "int16", "i32")
int32 = dtype("int32", Category.INTEGER, "int32", "i32")
int64 = dtype("int64", Category.INTEGER, "int64", "i64")
float16 = dtype("float16", Category.FLOAT, "float16", "f32")
bfloat16 = dtype("bfloat16", Category.FLOAT, "uint16", "f32")
float32 = dtype("float32", Category.FLOAT, "float32", "f32")
float64 = dtype("float64", Category.FLOAT, "float64", "")
complex64 = dtype("complex64", Category.COMPLEX, "complex64", "c64")
complex128 = dtype("complex128", Category.COMPLEX, "complex128", "")
# As in PyTorch, these are for storing and converting.
uint16 = dtype("uint16", Category.INTEGER, "uint16", "")
uint32 = dtype("uint32", Category.INTEGER, "uint32", "")
uint64 = dtype("uint64", Category.INTEGER, "uint64", "")
float8_e4m3fn = dtype("float8_e4m3fn", Category.FLOAT, "uint8", "")
float8_e5m2 = dtype("float8_e5m2", Category.FLOAT, "uint8", "")
FLOAT8 = (float8_e4m3fn, float8_e5m2)

# What a Python number of each type, or a tensor promoted to each category, becomes.
OF_PYTHON: dict[type, dtype] = {bool: bool_, int: int64, float: float32, complex: complex64}
_OF_NUMPY = {each._storage: each for each in BY_NAME.values() if each not in (bfloat16, *FLOAT8)}


def default() -> dtype:
    """The dtype of a Python float, and of a new tensor that names none."""
    return OF_PYTHON[float]


def set_default(of: dtype) -> None:
    OF_PYTHON.update({float: of, complex: of.to_complex()})


def is_in_numpy(of: dtype) -> bool:
    return _OF_NUMPY.get(of._storage) is of


def is_double(of: dtype) -> bool:
    return of is float64 or of is complex128


def single_precision(of: dtype) -> dtype:
    """float32 or complex64 for a double, and any other dtype itself."""
    return float32 if of is float64 else complex64 if of is complex128 else of


def of_numpy(numpy_dtype: np.dtype[Any]) -> dtype:
    found = _OF_NUMPY.get(numpy_dtype.newbyteorder("="))
    if found is None:
        names = ", ".join(each._name for each in _OF_NUMPY.values())
        raise TypeError(f"can't convert an array of type {numpy_dtype}. The supported types are {names}.")
    return found


def is_half(of: dtype) -> bool:
    return of is float16 or of is bfloat16


def accumulator(of: dtype) -> dtype:
    """The type in which sums and composite functions of `of` are worked out."""
    return float32 if is_half(of) else of


def is_differentiable(of: dtype) -> bool:
    return of._category >= Category.FLOAT


@cache
def promote_types(type1: dtype, type2: dtype) -> dtype:
    """The smallest dtype that holds both."""
    low, high = sorted((type1, type2), key=lambda each: (each._category, each.itemsize))
    has_wide_unsigned = high._category is Category.INTEGER and {low, high} & {uint16, uint32, uint64}
    if low is not high and (has_wide_unsigned or low in FLOAT8 or high in FLOAT8):
        raise RuntimeError(f"Promotion of {type1} and {type2} is not supported. Convert one of them first.")
    if low is float64 and high.is_complex:
        return complex128
    if low is not high and (low._category, low.itemsize) == (high._category, high.itemsize):
        return float32 if low.is_floating_point else int16
    return high


def promote_weaker(strong: dtype | None, weak: dtype | None) -> dtype | None:
    """Combines with a zero-dimensional tensor or a number, which counts only if of a higher category."""
    if strong is None or weak is None:
        return strong or weak
    if weak._category <= strong._category:
        return strong
    return strong.to_complex() if strong.is_floating_point else weak


def can_cast(from_: dtype, to: dtype) -> bool:
    """Whether an in-place op may store a result of one dtype in a tensor of another."""
    return from_._category <= to._category


def cannot_cast(result: object, target: object) -> RuntimeError:
    return RuntimeError(f"result type {result} can't be cast to the desired output type {target}")


# eps, max, the smallest normal number, and the resolution
_LIMITS_BEYOND_NUMPY = {
    bfloat16: (2.0**-7, (2 - 2.0**-7) * 2.0**127, 2.0**-126, 0.01),
    float8_e4m3fn: (2.0**-3, 448.0, 2.0**-6, 1.0),
    float8_e5m2: (2.0**-2, 57344.0, 2.0**-14, 1.0),
}


class finfo:
    """The limits of a floating point dtype."""

    def __init__(self, type: dtype | None = None) -> None:
        type = type or default()
        if not is_differentiable(type):
            raise TypeError(f"finfo needs a floating point dtype. Use iinfo for {type}.")
        real = type.to_real()
        self.dtype = real._name
        self.bits = 8 * real.itemsize
        if real in _LIMITS_BEYOND_NUMPY:
            limits = _LIMITS_BEYOND_NUMPY[real]
        else:
            own = np.finfo(real._storage)
            limits = float(own.eps), float(own.max), float(own.smallest_normal), 10.0**-own.precision
        self.eps, self.max, self.smallest_normal, self.resolution = limits
        self.min, self.tiny = -self.max, self.smallest_normal


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: dtype) -> None:
        if type._category is not Category.INTEGER:
            raise TypeError(f"iinfo needs an integer dtype, not {type}.")
        limits = np.iinfo(type._storage)
        self.dtype = type._name
        self.bits, self.min, self.max = limits.bits, limits.min, limits.max
