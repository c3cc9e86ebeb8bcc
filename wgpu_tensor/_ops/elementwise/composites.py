"""Elementwise functions that are a few arithmetic operations each."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..._core import cast, is_tensor, narrowed
from ..._graph import dtypes
from ..base.conversion import laid_out_after
from ..base.promotion import (
    Operand,
    all_tensors,
    as_operand,
    check_not_complex,
    common_dtype,
    invalid_dtype,
)
from .arithmetic import complex_, pow
from .comparison import isnan, where
from .series import is_double, polynomial
from .transcendental import logaddexp

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export(out=True)
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: the greater value, or the one that is not NaN."""
    check_not_complex("fmax", input, other)
    return where((input >= other) | other.isnan(), input, other)


@export(out=True)
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: the lesser value, or the one that is not NaN."""
    check_not_complex("fmin", input, other)
    return where((input <= other) | other.isnan(), input, other)


@export(out=True)
def isposinf(input: Tensor) -> Tensor:
    """Elementwise: whether a value is +inf."""
    check_not_complex("isposinf", input)
    return input.isinf() & (input > 0)


@export(out=True)
def isneginf(input: Tensor) -> Tensor:
    """Elementwise: whether a value is -inf."""
    check_not_complex("isneginf", input)
    return input.isinf() & (input < 0)


@export()
def isreal(input: Tensor) -> Tensor:
    """Elementwise: whether the imaginary part is zero."""
    return input.imag == 0 if input.dtype.is_complex else input.new_ones(input.shape, dtype=dtypes.bool_)


@export()
def positive(input: Tensor) -> Tensor:
    """`input` itself."""
    if input.dtype is dtypes.bool_:
        raise invalid_dtype("positive", input.dtype)
    return input


@export()
def resolve_conj(input: Tensor) -> Tensor:
    """`input` itself, or a copy that can be written if it is a read-only complex one, as `conj` gives."""
    return input.clone() if input._cell.frozen and input.dtype.is_complex else input


@export(out=True)
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """Elementwise: 0 below zero, 1 above it, and `values` at it."""
    input, values = narrowed(input, values)
    if input.dtype is not values.dtype:
        raise RuntimeError(f"heaviside takes one dtype, but got {input.dtype} and {values.dtype}")
    check_not_complex("heaviside", input)
    return laid_out_after(where(input == 0, values, cast(input > 0, input.dtype)), input, values)


@export(out=True)
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: input * 2 ** other."""
    of, (mantissa, exponent) = all_tensors(input, other, to_float=True)
    if dtypes.is_differentiable(getattr(other, "dtype", of)):
        return cast(mantissa * exponent.exp2(), of)
    # With a whole exponent the result is exact, even where the power alone is out of range.
    real, reach = exponent.real, 1000 if is_double(exponent) else 120
    for _ in range(3):
        part = real.clamp(-reach, reach)
        mantissa, real = mantissa * part.exp2(), real - part
    return cast(mantissa, of)


@export(out=True)
def float_power(input: Operand, exponent: Operand) -> Tensor:
    """Elementwise: input ** exponent in double precision, which only the CPU has."""
    operands = as_operand(input), as_operand(exponent)
    of = dtypes.complex128 if common_dtype(operands).is_complex else dtypes.float64
    return pow(*(cast(each, of) if is_tensor(each) else each for each in operands))


def float_power_(self: Tensor, exponent: Operand) -> Tensor:
    """`float_power` in place, for a tensor that is in double precision already."""
    result = float_power(self, exponent)
    if result.dtype is not self.dtype:
        raise RuntimeError(f"float_power_ gives {result.dtype}, but the tensor is {self.dtype}")
    return self.copy_(result)


@export(out=True)
def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: log2(2 ** input + 2 ** other), without overflow."""
    of, (left, right) = all_tensors(input, other, to_float=True)
    result = logaddexp(left * math.log(2), right * math.log(2)) / math.log(2)
    return laid_out_after(cast(result, of), input, other)


@export("torch.special", out=True)
def xlog1py(input: Any, other: Any) -> Tensor:
    """Elementwise: input * log1p(other), or zero where input is zero."""
    of, (x, y) = all_tensors(input, other, to_float=True)
    result = x * where((x == 0) & ((y <= -1) | y.isinf()), 0, y).log1p()
    return laid_out_after(cast(result, of), input, other)


@export("torch.special", out=True)
def entr(input: Tensor) -> Tensor:
    """Elementwise: -input * log(input); zero at zero, and -inf below it."""
    of, (x,) = all_tensors(input, to_float=True)
    return cast(where(x < 0, -math.inf, -x.xlogy(x)), of)


@export("torch", "torch.special", out=True)
def sinc(input: Tensor) -> Tensor:
    """Elementwise: sin(pi * input) / (pi * input), or one at zero."""
    of, (x,) = all_tensors(input, to_float=True)
    angle = x * math.pi
    # Near zero the derivatives of the quotient cancel, and those of its series do not.
    is_small = angle.abs() < (0.05 if is_double(x) else 0.5)
    small, large = where(is_small, angle, 0).square(), where(is_small, 1, angle)
    series = polynomial(small, [(-1) ** k / math.factorial(2 * k + 1) for k in range(5)])
    return cast(where(is_small, series, large.sin() / large), of)


@export(out=True)
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replaces NaN and the infinities; by default with zero and the dtype's extremes."""
    if input.dtype.is_complex:
        return complex_(*(nan_to_num(part, nan, posinf, neginf) for part in (input.real, input.imag)))
    if not input.dtype.is_floating_point:
        return input.clone()
    largest = dtypes.finfo(input.dtype).max
    result = where(input == math.inf, largest if posinf is None else posinf, input)
    result = where(input == -math.inf, -largest if neginf is None else neginf, result)
    return where(isnan(input), nan or 0.0, result)
