"""Comparisons, logic, bit operations, and choosing between values."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ..._api.export import export
from ..._core import apply, cast, is_tensor, narrowed, on_one_device
from ..._graph import dtypes
from ..._graph.dtypes import Category, bool_
from ..._graph.primitives import Pointwise
from ..base.conversion import laid_out_after
from ..base.promotion import (
    Operand,
    all_tensors,
    as_operand,
    check_not_complex,
    promoted,
    rounded_numbers,
    unsupported,
)
from ..base.scalars import checked_scalar, scalar_for
from .declare import ALL, BITS, INEXACT, ORDERED, Binary, Kinds, binary, pointwise, unary

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _predicate(name: str, numpy: Callable[..., Any]) -> Pointwise:
    return pointwise(name, numpy, result=lambda of: bool_)


def _comparison(name: str, primitive: Pointwise, kinds: Kinds, swapped: bool = False) -> Binary:
    def compare(input: Operand, other: Operand) -> Tensor:
        of, operands = promoted(input, other)
        if of._category not in kinds:
            raise unsupported(name, of)
        operands = rounded_numbers(operands, of)
        if swapped:
            return laid_out_after(apply(primitive, *operands[::-1]), *operands)
        return apply(primitive, *operands)

    return compare


_LESS, _AT_MOST = _predicate("lt", np.less), _predicate("le", np.less_equal)


_eq = _comparison("eq", _predicate("eq", np.equal), ALL)


@export(out=True)
def eq(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input == other."""
    return _eq(input, other)


_ne = _comparison("ne", _predicate("ne", np.not_equal), ALL)


@export(out=True)
def ne(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input != other."""
    return _ne(input, other)


_lt = _comparison("lt", _LESS, ORDERED)


@export(out=True)
def lt(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input < other."""
    return _lt(input, other)


_le = _comparison("le", _AT_MOST, ORDERED)


@export(out=True)
def le(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input <= other."""
    return _le(input, other)


_gt = _comparison("gt", _LESS, ORDERED, swapped=True)


@export(out=True)
def gt(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input > other."""
    return _gt(input, other)


_ge = _comparison("ge", _AT_MOST, ORDERED, swapped=True)


@export(out=True)
def ge(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input >= other."""
    return _ge(input, other)


_isnan = unary(_predicate("isnan", np.isnan), INEXACT)


@export()
def isnan(input: Tensor) -> Tensor:
    """Elementwise: whether a value is NaN."""
    return _isnan(input)


_isinf = unary(_predicate("isinf", np.isinf), INEXACT)


@export()
def isinf(input: Tensor) -> Tensor:
    """Elementwise: whether a value is infinite."""
    return _isinf(input)


_signbit = unary(_predicate("signbit", np.signbit), (Category.FLOAT,))


@export(out=True)
def signbit(input: Tensor) -> Tensor:
    """Elementwise: whether the sign bit is set."""
    return _signbit(input)


_inverted = unary(pointwise("bitwise_not", np.invert), BITS)


_bitwise_and = binary(pointwise("bitwise_and", np.bitwise_and), BITS)


@export(out=True)
def bitwise_and(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input & other."""
    return _bitwise_and(input, other)


_bitwise_or = binary(pointwise("bitwise_or", np.bitwise_or), BITS)


@export(out=True)
def bitwise_or(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input | other."""
    return _bitwise_or(input, other)


_bitwise_xor = binary(pointwise("bitwise_xor", np.bitwise_xor), BITS)


@export(out=True)
def bitwise_xor(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input ^ other."""
    return _bitwise_xor(input, other)


def _shift(side: str, numpy: np.ufunc) -> Binary:
    def shifted(values: Any, counts: Any) -> Any:
        # A 32-bit NumPy, as in a browser, looks only at the low half of a count.
        return numpy(values, np.where((counts < 0) | (counts > 64), 64, counts).astype(counts.dtype))

    primitive = pointwise(f"shift_{side}", shifted, label=f"bitwise_{side}_shift")
    return binary(primitive, (Category.INTEGER,))


_bitwise_left_shift = _shift("left", np.left_shift)


@export(out=True)
def bitwise_left_shift(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input << other."""
    return _bitwise_left_shift(input, other)


_bitwise_right_shift = _shift("right", np.right_shift)


@export(out=True)
def bitwise_right_shift(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input >> other."""
    return _bitwise_right_shift(input, other)


@export(out=True)
def bitwise_not(input: Tensor) -> Tensor:
    """Elementwise: ~input."""
    if dtypes.is_differentiable(input.dtype):
        raise TypeError(f"~ is only implemented on integer and bool tensors, not {input.dtype}")
    return _inverted(input)


def _logical(bitwise: Binary) -> Binary:
    def function(input: Tensor, other: Tensor) -> Tensor:
        return laid_out_after(bitwise(cast(input, bool_), cast(other, bool_)), input, other)

    return function


_logical_and = _logical(bitwise_and)


@export(out=True)
def logical_and(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: and, with anything but zero counting as true."""
    return _logical_and(input, other)


_logical_or = _logical(bitwise_or)


@export(out=True)
def logical_or(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: or, with anything but zero counting as true."""
    return _logical_or(input, other)


_logical_xor = _logical(bitwise_xor)


@export(out=True)
def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: xor, with anything but zero counting as true."""
    return _logical_xor(input, other)


@export(out=True)
def logical_not(input: Tensor) -> Tensor:
    """Elementwise: whether a value is zero."""
    return bitwise_not(cast(input, bool_))


@export()
def isfinite(input: Tensor) -> Tensor:
    """Elementwise: whether a value is neither infinite nor NaN."""
    return ~(isnan(input) | isinf(input))


_WHERE = pointwise("where", np.where, None, lambda g, x: where(x, g, 0), lambda g, x: where(x, 0, g))


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor: ...
@export(out=True)
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where `condition` holds and `other` elsewhere. Alone, the indices at which it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    if condition.dtype is not bool_:
        raise RuntimeError(f"where expected condition to be a boolean tensor, but got {condition.dtype}")
    condition, input, other = on_one_device((condition, as_operand(input), as_operand(other)))
    return apply(_WHERE, condition, *promoted(input, other, executor=condition._executor)[1])


@export()
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`input`, with `value` where `mask` is true."""
    input, mask, value = on_one_device((input, mask, as_operand(value)))
    if not is_tensor(value):
        return where(mask, checked_scalar(value, input.dtype), input).contiguous()
    if value._layout.ndim:
        raise RuntimeError(f"masked_fill takes a zero-dimensional value, not shape {value._layout.shape}")
    return where(mask, cast(value, input.dtype), input).contiguous()


def _split_at_ties(g: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    return where(loses, 0, where(ties, g / 2, g))


_maximum = binary(
    pointwise(
        "maximum",
        np.maximum,
        lambda g, x, y: _split_at_ties(g, lt(x, y), eq(x, y)),
        lambda g, x, y: _split_at_ties(g, gt(x, y), eq(x, y)),
    ),
    ORDERED,
)


@export(out=True)
def maximum(input: Operand, other: Operand) -> Tensor:
    """Elementwise: the greater value, or NaN if either is."""
    check_not_complex("maximum", input, other)
    return _maximum(input, other)


_minimum = binary(
    pointwise(
        "minimum",
        np.minimum,
        lambda g, x, y: _split_at_ties(g, gt(x, y), eq(x, y)),
        lambda g, x, y: _split_at_ties(g, lt(x, y), eq(x, y)),
    ),
    ORDERED,
)


@export(out=True)
def minimum(input: Operand, other: Operand) -> Tensor:
    """Elementwise: the lesser value, or NaN if either is."""
    check_not_complex("minimum", input, other)
    return _minimum(input, other)


# The same functions, but at a tie the whole gradient goes to the input.
_AT_LEAST_BOUND = pointwise(
    "maximum",
    np.maximum,
    lambda g, x, y: where(ge(x, y), g, 0),
    lambda g, x, y: where(lt(x, y), g, 0),
    label="clamp_min",
)
_AT_MOST_BOUND = pointwise(
    "minimum",
    np.minimum,
    lambda g, x, y: where(le(x, y), g, 0),
    lambda g, x, y: where(gt(x, y), g, 0),
    label="clamp_max",
)
_clamp_min = binary(_AT_LEAST_BOUND, ORDERED)
_clamp_max = binary(_AT_MOST_BOUND, ORDERED)


@export(out=True)
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limits values to [min, max]. NaN stays NaN."""
    if min is None and max is None:
        raise RuntimeError("clamp: at least one of 'min' or 'max' must not be None")
    raised = input if min is None else _clamp_min(input, _checked_bound(min, input))
    if max is None:
        return raised
    return laid_out_after(_clamp_max(raised, _checked_bound(max, input)), input, min, max)


def _checked_bound(bound: Operand, input: Tensor) -> Operand:
    if (
        type(bound) is int
        and input.dtype._category is Category.INTEGER
        and scalar_for(bound, input.dtype) != bound
    ):
        raise RuntimeError(f"clamp: {bound} cannot be converted to {input.dtype} without overflow")
    return bound


@export(out=True)
def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """Raises the values below `min` to it. NaN stays NaN."""
    return clamp(input, min=min)


@export(out=True)
def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """Lowers the values above `max` to it. NaN stays NaN."""
    return clamp(input, max=max)


@export()
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Elementwise: |input - other| <= atol + rtol * |other|."""
    input, other = narrowed(input, other)
    if input.dtype is not other.dtype:
        raise RuntimeError(f"isclose: {input.dtype} did not match {other.dtype}")
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"isclose: rtol and atol must not be negative, but are {rtol} and {atol}")
    _, (left, right) = all_tensors(input, other, to_float=True)
    near = ((left - right).abs() <= atol + rtol * right.abs()) & isfinite(left) & isfinite(right)
    close = near | (input == other)
    return laid_out_after(close | (isnan(left) & isnan(right)) if equal_nan else close, input, other)


@export()
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@export()
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and values."""
    return input.shape == other.shape and bool(eq(input, other).all())
