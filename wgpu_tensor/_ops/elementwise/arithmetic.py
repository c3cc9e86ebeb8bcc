"""Elementwise arithmetic and rounding."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..._api.export import export
from ..._core import apply, cast, in_place_of_view, is_tensor, narrowed, widened
from ..._core.rules import Rule
from ..._graph.dtypes import Category, bool_, complex64, dtype, float32, float64, is_half
from ..._graph.node import Supplied
from ..._graph.primitives import Check, Cost, Pointwise
from ..base.conversion import laid_out_after
from ..base.promotion import (
    Operand,
    all_tensors,
    as_operand,
    common_dtype,
    promoted,
    unsupported,
)
from .comparison import eq, where
from .declare import ALL, BITS, FLOATS, INEXACT, NUMBERS, REALS, Binary, Unary, binary, pointwise, unary

if TYPE_CHECKING:
    from ..._tensor import Tensor

_add = binary(pointwise("add", np.add, lambda g: g, lambda g: g), ALL)
_sub = binary(pointwise("sub", np.subtract, lambda g: g, lambda g: -g), NUMBERS)


_mul = binary(pointwise("mul", np.multiply, lambda g, y: g * y, lambda g, x: g * x), ALL, scales=True)


@export(out=True)
def mul(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input * other."""
    return _mul(input, other)


_neg = unary(pointwise("neg", np.negative, lambda g: -g), NUMBERS)


@export(out=True)
def neg(input: Tensor) -> Tensor:
    """Elementwise: -input."""
    if getattr(input, "dtype", None) is bool_:
        raise RuntimeError("Negation of a bool tensor is not supported. Use `~` instead.")
    return _neg(input)


_true_divide: Binary = binary(
    pointwise(
        "div", np.divide, lambda g, y: g / y, lambda g, x, y: -g * (_true_divide(x, y) / y), cost=Cost.LIGHT
    ),
    INEXACT,
    scales=True,
)


@export(out=True)
def true_divide(input: Operand, other: Operand) -> Tensor:
    """Elementwise: input / other."""
    return _true_divide(input, other)


_reciprocal = unary(
    pointwise("reciprocal", np.reciprocal, lambda g, out: -g * out * out, cost=Cost.LIGHT), INEXACT
)


@export(out=True)
def reciprocal(input: Tensor) -> Tensor:
    """Elementwise: 1 / input."""
    return _reciprocal(input)


def _with_alpha(combine: Callable[..., Tensor], input: Operand, other: Operand, alpha: Any) -> Tensor:
    of, (left, right) = all_tensors(input, other)
    if of._category in BITS and isinstance(alpha, float | complex):
        raise RuntimeError("For integral input tensors, argument alpha must not be a floating point number.")
    if isinstance(alpha, complex) and not of.is_complex:
        raise RuntimeError("For non-complex input tensors, argument alpha must not be a complex number.")
    result = combine(left, right * (bool(alpha) if of is bool_ else alpha))
    return laid_out_after(cast(result, of), input, other)


@export(out=True)
def add(input: Operand, other: Operand, *, alpha: Any = 1) -> Tensor:
    """Elementwise: input + alpha * other."""
    return _add(input, other) if type(alpha) is int and alpha == 1 else _with_alpha(_add, input, other, alpha)


@export(out=True)
def sub(input: Operand, other: Operand, *, alpha: Any = 1) -> Tensor:
    """Elementwise: input - alpha * other."""
    if getattr(input, "dtype", None) is bool_ or getattr(other, "dtype", None) is bool_:
        raise RuntimeError("Subtraction of a bool tensor is not supported. Use `^` or `~` instead.")
    return _sub(input, other) if type(alpha) is int and alpha == 1 else _with_alpha(_sub, input, other, alpha)


@export()
def rsub(input: Tensor, other: Operand, *, alpha: Any = 1) -> Tensor:
    """Elementwise: other - alpha * input."""
    return sub(other, input, alpha=alpha)


def flat(g: Tensor) -> Tensor:
    """The slope of a step function."""
    return g.new_zeros(g.shape)


def _division(name: str, numpy: Callable[..., Any], *slopes: Callable[..., Any]) -> Pointwise:
    return pointwise(name, numpy, *slopes, cost=Cost.HEAVY, check=Check.DIVISOR)


_floor_divide = binary(_division("floor_divide", np.floor_divide, flat, flat), REALS, scales=True)


@export(out=True)
def floor_divide(input: Operand, other: Operand) -> Tensor:
    """Elementwise: floor(input / other)."""
    return _floor_divide(input, other)


_trunc_divide = binary(_division("trunc_divide", lambda x, y: (x - np.fmod(x, y)) // y), REALS)


_remainder = binary(
    _division("remainder", np.remainder, lambda g: g, lambda g, x, y: -g * floor_divide(x, y)),
    REALS,
    rounds_numbers=True,
)


@export(out=True)
def remainder(input: Operand, other: Operand) -> Tensor:
    """Elementwise: what is left of input / other, with the sign of other."""
    return _remainder(input, other)


def _fmod_slope(g: Tensor, x: Any, y: Any) -> Tensor:
    return -g * trunc(true_divide(x, y))


_fmod = binary(
    _division("fmod", np.fmod, lambda g: g, _fmod_slope),
    REALS,
    rounds_numbers=True,
)


@export(out=True)
def fmod(input: Operand, other: Operand) -> Tensor:
    """Elementwise: what is left of input / other, with the sign of input."""
    return _fmod(input, other)


@export(out=True)
def div(input: Operand, other: Operand, *, rounding_mode: Literal["trunc", "floor"] | None = None) -> Tensor:
    """Elementwise: input / other, optionally rounded to a whole number."""
    if rounding_mode is None:
        return true_divide(input, other)
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if rounding_mode != "trunc":
        raise RuntimeError(
            f"div expected rounding_mode to be None, 'trunc' or 'floor', not {rounding_mode!r}"
        )
    of, operands = promoted(input, other)
    return _trunc_divide(*operands) if of._category in BITS else trunc(true_divide(*operands))


def _rounding(name: str, numpy: Callable[..., Any]) -> Unary:
    of_floats = unary(pointwise(name, numpy, flat), REALS)

    def function(input: Tensor) -> Tensor:
        return input.clone() if input.dtype._category is Category.INTEGER else of_floats(input)

    return function


_floor = _rounding("floor", np.floor)


@export(out=True)
def floor(input: Tensor) -> Tensor:
    """Elementwise: rounds down."""
    return _floor(input)


_ceil = _rounding("ceil", np.ceil)


@export(out=True)
def ceil(input: Tensor) -> Tensor:
    """Elementwise: rounds up."""
    return _ceil(input)


_trunc = _rounding("trunc", np.trunc)


@export(out=True)
def trunc(input: Tensor) -> Tensor:
    """Elementwise: rounds towards zero."""
    return _trunc(input)


_round = _rounding("round", np.rint)
_sign = unary(pointwise("sign", lambda x: (x > 0).astype(x.dtype) - (x < 0), flat), REALS)


@export("torch", "torch.special", out=True)
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Elementwise: rounds to the nearest, and a tie to the even neighbour."""
    if not decimals:
        return _round(input)
    if not input.dtype.is_floating_point:
        raise unsupported("round with decimals", input.dtype)
    wide, scale = widened(input), 10.0 ** (decimals if decimals > 0 else -decimals)
    return cast(_round(wide * scale) / scale if decimals > 0 else _round(wide / scale) * scale, input.dtype)


@export(out=True)
def frac(input: Tensor) -> Tensor:
    """Elementwise: input - trunc(input)."""
    if not input.dtype.is_floating_point:
        raise unsupported("frac", input.dtype)
    return input - trunc(input)


@export(out=True)
def sign(input: Tensor) -> Tensor:
    """Elementwise: -1, 0 or 1."""
    return input.clone() if input.dtype is bool_ else _sign(input)


@export(out=True)
def sgn(input: Tensor) -> Tensor:
    """Elementwise: input / |input|, or zero at zero."""
    if not input.dtype.is_complex:
        return sign(input)
    size = abs(input)
    return where(size == 0, 0, input / where(size == 0, 1, size))


_copysign = binary(
    pointwise("copysign", np.copysign, lambda g, x, out: g * sign(x) * sign(out), flat), FLOATS
)


@export(out=True)
def copysign(input: Operand, other: Operand) -> Tensor:
    """Elementwise: the size of input with the sign of other."""
    return _copysign(input, other)


# Complex numbers. These functions are not holomorphic, so each mode has its own rule.


def _complex_primitive(
    name: str, numpy: Callable[..., Any], vjp: Callable[..., Any], jvp: Callable[..., Any]
) -> Pointwise:
    result = None if name == "conj" else dtype.to_real
    return pointwise(name, numpy, jvp, cost=Cost.LIGHT, result=result, vjp=[Rule(vjp)])


def _divided_or_zero(g: Tensor, x: Tensor) -> Tensor:
    return where(x == 0, 0, g / where(x == 0, 1, x))


_ABS = _complex_primitive("abs", np.abs, lambda g, x: g * sgn(x), lambda g, x: (g * x.sgn().conj()).real)
_CONJ = _complex_primitive("conj", np.conj, lambda g: g.conj(), lambda g: g.conj())
_REAL = _complex_primitive("real", np.real, lambda g, spec: cast(g, spec.dtype), lambda g: g.real)
_IMAG = _complex_primitive("imag", np.imag, lambda g: g * 1j, lambda g: g.imag)
_ANGLE = _complex_primitive(
    "angle",
    np.angle,
    lambda g, x: _divided_or_zero(g * 1j, x.conj()),
    lambda g, x: _divided_or_zero(g, x).imag,
)
_COMPLEX = pointwise(
    "complex",
    lambda x, y: np.stack(np.broadcast_arrays(x, y), -1).view(np.result_type(x, np.complex64))[..., 0],
    lambda g, out: cast(g, out.dtype),
    lambda g: g * 1j,
    result=dtype.to_complex,
    vjp=[Rule(lambda g: g.real), Rule(lambda g: g.imag)],
)


_abs = unary(_ABS, NUMBERS)


@export(out=True)
def abs(input: Tensor) -> Tensor:
    """Elementwise: |input|."""
    return _abs(input)


@export()
def conj(input: Tensor) -> Tensor:
    """The complex conjugate. PyTorch's is a view, and this is a read-only copy."""
    return in_place_of_view(apply(_CONJ, input), input) if input.dtype.is_complex else input


@export(out=True)
def conj_physical(input: Tensor) -> Tensor:
    """The complex conjugate, in memory of its own. A real tensor is given as it is."""
    return apply(_CONJ, input) if input.dtype.is_complex else input


@export()
def real(input: Tensor) -> Tensor:
    """The real part. Of a complex tensor, that is a read-only copy."""
    return in_place_of_view(apply(_REAL, input), input) if input.dtype.is_complex else input


@export()
def imag(input: Tensor) -> Tensor:
    """The imaginary part, as a read-only copy."""
    if not input.dtype.is_complex:
        raise RuntimeError("imag is not implemented for tensors with non-complex dtypes.")
    return in_place_of_view(apply(_IMAG, input), input)


@export(out=True)
def angle(input: Tensor) -> Tensor:
    """Elementwise: the argument of a complex number, in radians."""
    if input.dtype.is_complex:
        return apply(_ANGLE, input)
    of, (wide,) = all_tensors(input, to_float=True)
    return cast(where(wide.isnan(), wide, where(wide < 0, np.pi, flat(wide))), of)


@export(out=True, name="complex")
def complex_(real: Tensor, imag: Tensor) -> Tensor:
    """Elementwise: real + i * imag."""
    real, imag = narrowed(real, imag)
    if real.dtype is not imag.dtype or real.dtype not in (float32, float64):
        raise RuntimeError(
            f"complex takes two float32 or two float64 tensors, not {real.dtype} and {imag.dtype}"
        )
    return apply(_COMPLEX, real, imag)


@export(out=True)
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """Elementwise: abs * exp(i * angle)."""
    return laid_out_after(complex_(abs * angle.cos(), abs * angle.sin()), abs, angle)


# Powers


def _numpy_power(base: Any, exponent: Any) -> Any:
    if base.dtype.kind not in "iu":
        return np.power(base, exponent)
    negative = exponent < 0  # NumPy refuses these; they give 0 unless the base is 1 or -1
    return np.where(
        negative & (np.abs(base) != 1), 0, np.power(base, np.where(negative, exponent % 2, exponent))
    )


def _slope_by_base(g: Tensor, x: Tensor, y: Any) -> Tensor:
    if not is_tensor(y):
        return flat(g) if y == 0 else g * (y * pow(x, y - 1))
    return where(eq(y, 0), 0, g * (y * pow(x, y - 1)))


def _slope_by_exponent(g: Tensor, x: Any, y: Tensor, out: Tensor) -> Tensor:
    base = x if is_tensor(x) else out.new_full((), x)
    return where(eq(base, 0) & (real(y) >= 0), 0, g * out * base.log())


_pow = binary(pointwise("pow", _numpy_power, _slope_by_base, _slope_by_exponent, cost=Cost.HEAVY), NUMBERS)
# Exact or cheaper forms, as PyTorch has. Half dtypes run them in float32, to round only once.
_POWERS: dict[float, Callable[[Any], Tensor]] = {
    1: lambda x: x.clone(),
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: x.sqrt(),
    -0.5: lambda x: x.rsqrt(),
    -1: lambda x: x.reciprocal(),
    -2: lambda x: (x * x).reciprocal(),
}


@export(out=True)
def pow(input: Operand, exponent: Operand) -> Tensor:
    """Elementwise: input ** exponent."""
    base, power = as_operand(input), as_operand(exponent)
    if type(base) is Supplied or type(power) is Supplied:
        of, (base, power) = all_tensors(base, power)
        return cast(_pow(base, power), of)
    if is_tensor(base) and type(power) in (int, float):
        of = common_dtype((base, power))
        if power < 0 and of._category in BITS:
            raise RuntimeError("Integers to negative integer powers are not allowed.")
        if power in _POWERS and of is not complex64:
            return cast(_POWERS[power](cast(base, float32 if is_half(of) else of)), of)
    return _pow(base, power) if is_tensor(base) else _pow(base, power).contiguous()


@export(out=True)
def square(input: Tensor) -> Tensor:
    """Elementwise: input ** 2."""
    return pow(input, 2)


# Short sums of products, rounded once


@export(out=True)
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    """Elementwise: input + value * tensor1 * tensor2."""
    of, (start, left, right) = all_tensors(input, tensor1, tensor2)
    return laid_out_after(cast(start + left * value * right, of), input, tensor1, tensor2)


@export(out=True)
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    """Elementwise: input + value * tensor1 / tensor2."""
    if tensor1.dtype._category in BITS and tensor2.dtype._category in BITS:
        raise RuntimeError("addcdiv does not divide integers. Convert them to floats first.")
    of, (start, top, bottom) = all_tensors(input, tensor1, tensor2)
    return laid_out_after(cast(start + top * value / bottom, of), input, tensor1, tensor2)


@export(out=True)
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """Elementwise: input + weight * (end - input). A weight of 1 gives `end` exactly."""
    input, end = narrowed(input, end)
    promotes = [weight] if is_tensor(weight) and not weight.ndim else []
    of, (start, stop, *_) = all_tensors(input, end, *promotes)
    if of._category in BITS:
        raise unsupported("lerp", of)
    weight, distance = as_operand(weight), stop - start
    if isinstance(weight, int | float):
        result = start + distance * weight if -0.5 < weight < 0.5 else stop - distance * (1 - weight)
    else:
        _, (share, _) = all_tensors(weight, start)
        result = where(abs(share) < 0.5, start + distance * share, stop - distance * (1 - share))
    return laid_out_after(cast(result, of), input, end, weight)
