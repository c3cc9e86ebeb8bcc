"""The part of Tensor's index that holds the elementwise methods and Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.varying import DOORS, Varying
from .._graph.node import Supplied
from .._ops.base.conversion import in_place
from .._ops.elementwise import arithmetic, comparison, composites, divisors, representation, transcendental
from .._ops.products import matrix_products
from .._ops.special import bessel, error_function, gamma, incomplete_gamma
from .attributes import Attributes

if TYPE_CHECKING:
    from . import Tensor

_OPERANDS = (Attributes, float, int, complex, Supplied, np.generic, np.ndarray)


def _operator(function: Callable[..., Tensor]) -> Callable[[Tensor, Any], Tensor]:
    def operator(self: Tensor, other: Any) -> Any:
        return function(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    return operator


def _reflected(function: Callable[..., Tensor]) -> Callable[[Tensor, Any], Tensor]:
    return _operator(lambda self, other: function(other, self))


def _arithmetic(
    function: Callable[..., Tensor],
) -> tuple[Callable[[Tensor, Any], Tensor], Callable[[Tensor, Any], Tensor]]:
    """An operator and its reflection, whose number `compile` may make a parameter of the plan."""

    def taking_numbers(own: Callable[..., Tensor]) -> Callable[[Tensor, Any], Tensor]:
        def operator(self: Tensor, other: Any) -> Any:
            if type(other) is Varying:
                other = other.as_operand()
            return own(self, other) if isinstance(other, _OPERANDS) else NotImplemented

        DOORS.add(operator.__code__)
        return operator

    return taking_numbers(function), taking_numbers(lambda self, other: function(other, self))


def polygamma(self: Tensor, n: int) -> Tensor:
    """Elementwise: the `n`th derivative of `digamma`."""
    return gamma.polygamma(n, self)


class ElementwiseMethods(Attributes):
    """The base of `Tensor` that binds the elementwise functions."""

    __slots__ = ()

    abs = arithmetic.abs
    abs_ = in_place(arithmetic.abs)
    add = arithmetic.add
    add_ = in_place(arithmetic.add)
    addcdiv = arithmetic.addcdiv
    addcdiv_ = in_place(arithmetic.addcdiv)
    addcmul = arithmetic.addcmul
    addcmul_ = in_place(arithmetic.addcmul)
    angle = arithmetic.angle
    ceil = arithmetic.ceil
    ceil_ = in_place(arithmetic.ceil)
    conj = arithmetic.conj
    copysign = arithmetic.copysign
    copysign_ = in_place(arithmetic.copysign)
    div = arithmetic.div
    div_ = in_place(arithmetic.div)
    floor = arithmetic.floor
    floor_ = in_place(arithmetic.floor)
    floor_divide = arithmetic.floor_divide
    floor_divide_ = in_place(arithmetic.floor_divide)
    fmod = arithmetic.fmod
    fmod_ = in_place(arithmetic.fmod)
    frac = arithmetic.frac
    frac_ = in_place(arithmetic.frac)
    lerp = arithmetic.lerp
    lerp_ = in_place(arithmetic.lerp)
    mul = arithmetic.mul
    mul_ = in_place(arithmetic.mul)
    neg = arithmetic.neg
    neg_ = in_place(arithmetic.neg)
    pow = arithmetic.pow
    pow_ = in_place(arithmetic.pow)
    reciprocal = arithmetic.reciprocal
    reciprocal_ = in_place(arithmetic.reciprocal)
    remainder = arithmetic.remainder
    remainder_ = in_place(arithmetic.remainder)
    round = arithmetic.round
    round_ = in_place(arithmetic.round)
    sgn = arithmetic.sgn
    sgn_ = in_place(arithmetic.sgn)
    sign = arithmetic.sign
    sign_ = in_place(arithmetic.sign)
    square = arithmetic.square
    square_ = in_place(arithmetic.square)
    sub = arithmetic.sub
    sub_ = in_place(arithmetic.sub)
    true_divide = arithmetic.true_divide
    true_divide_ = in_place(arithmetic.true_divide)
    trunc = arithmetic.trunc
    trunc_ = in_place(arithmetic.trunc)

    acos = transcendental.acos
    acos_ = in_place(transcendental.acos)
    acosh = transcendental.acosh
    acosh_ = in_place(transcendental.acosh)
    asin = transcendental.asin
    asin_ = in_place(transcendental.asin)
    asinh = transcendental.asinh
    asinh_ = in_place(transcendental.asinh)
    atan = transcendental.atan
    atan2 = transcendental.atan2
    atan2_ = in_place(transcendental.atan2)
    atan_ = in_place(transcendental.atan)
    atanh = transcendental.atanh
    atanh_ = in_place(transcendental.atanh)
    cos = transcendental.cos
    cos_ = in_place(transcendental.cos)
    cosh = transcendental.cosh
    cosh_ = in_place(transcendental.cosh)
    deg2rad = transcendental.deg2rad
    deg2rad_ = in_place(transcendental.deg2rad)
    erf = transcendental.erf
    erf_ = in_place(transcendental.erf)
    erfc = transcendental.erfc
    erfc_ = in_place(transcendental.erfc)
    exp = transcendental.exp
    exp2 = transcendental.exp2
    exp2_ = in_place(transcendental.exp2)
    exp_ = in_place(transcendental.exp)
    expm1 = transcendental.expm1
    expm1_ = in_place(transcendental.expm1)
    hypot = transcendental.hypot
    hypot_ = in_place(transcendental.hypot)
    log = transcendental.log
    log10 = transcendental.log10
    log10_ = in_place(transcendental.log10)
    log1p = transcendental.log1p
    log1p_ = in_place(transcendental.log1p)
    log2 = transcendental.log2
    log2_ = in_place(transcendental.log2)
    log_ = in_place(transcendental.log)
    logaddexp = transcendental.logaddexp
    logit = transcendental.logit
    logit_ = in_place(transcendental.logit)
    rad2deg = transcendental.rad2deg
    rad2deg_ = in_place(transcendental.rad2deg)
    rsqrt = transcendental.rsqrt
    rsqrt_ = in_place(transcendental.rsqrt)
    sigmoid = transcendental.sigmoid
    sigmoid_ = in_place(transcendental.sigmoid)
    sin = transcendental.sin
    sin_ = in_place(transcendental.sin)
    sinh = transcendental.sinh
    sinh_ = in_place(transcendental.sinh)
    sqrt = transcendental.sqrt
    sqrt_ = in_place(transcendental.sqrt)
    tan = transcendental.tan
    tan_ = in_place(transcendental.tan)
    tanh = transcendental.tanh
    tanh_ = in_place(transcendental.tanh)
    xlogy = transcendental.xlogy
    xlogy_ = in_place(transcendental.xlogy)

    float_power = composites.float_power
    float_power_ = composites.float_power_
    fmax = composites.fmax
    fmin = composites.fmin
    heaviside = composites.heaviside
    heaviside_ = in_place(composites.heaviside)
    isneginf = composites.isneginf
    isposinf = composites.isposinf
    isreal = composites.isreal
    ldexp = composites.ldexp
    ldexp_ = in_place(composites.ldexp)
    logaddexp2 = composites.logaddexp2
    positive = composites.positive
    resolve_conj = resolve_neg = composites.resolve_conj
    sinc = composites.sinc
    sinc_ = in_place(composites.sinc)

    gcd = divisors.gcd
    gcd_ = in_place(divisors.gcd)
    lcm = divisors.lcm
    lcm_ = in_place(divisors.lcm)

    frexp = representation.frexp
    nextafter = representation.nextafter
    nextafter_ = in_place(representation.nextafter)

    erfinv = error_function.erfinv
    erfinv_ = in_place(error_function.erfinv)

    digamma = gamma.digamma
    digamma_ = in_place(gamma.digamma)
    lgamma = gamma.lgamma
    lgamma_ = in_place(gamma.lgamma)
    mvlgamma = gamma.mvlgamma
    mvlgamma_ = in_place(gamma.mvlgamma)
    polygamma = polygamma
    polygamma_ = in_place(polygamma)

    igamma = incomplete_gamma.igamma
    igamma_ = in_place(incomplete_gamma.igamma)
    igammac = incomplete_gamma.igammac
    igammac_ = in_place(incomplete_gamma.igammac)

    i0 = bessel.i0
    i0_ = in_place(bessel.i0)

    allclose = comparison.allclose
    bitwise_and = comparison.bitwise_and
    bitwise_and_ = in_place(comparison.bitwise_and)
    bitwise_left_shift = comparison.bitwise_left_shift
    bitwise_left_shift_ = in_place(comparison.bitwise_left_shift)
    bitwise_not = comparison.bitwise_not
    bitwise_not_ = in_place(comparison.bitwise_not)
    bitwise_or = comparison.bitwise_or
    bitwise_or_ = in_place(comparison.bitwise_or)
    bitwise_right_shift = comparison.bitwise_right_shift
    bitwise_right_shift_ = in_place(comparison.bitwise_right_shift)
    bitwise_xor = comparison.bitwise_xor
    bitwise_xor_ = in_place(comparison.bitwise_xor)
    clamp = comparison.clamp
    clamp_ = in_place(comparison.clamp)
    clamp_max = comparison.clamp_max
    clamp_max_ = in_place(comparison.clamp_max)
    clamp_min = comparison.clamp_min
    clamp_min_ = in_place(comparison.clamp_min)
    eq = comparison.eq
    eq_ = in_place(comparison.eq)
    equal = comparison.equal
    ge = comparison.ge
    ge_ = in_place(comparison.ge)
    gt = comparison.gt
    gt_ = in_place(comparison.gt)
    isclose = comparison.isclose
    isfinite = comparison.isfinite
    isinf = comparison.isinf
    isnan = comparison.isnan
    le = comparison.le
    le_ = in_place(comparison.le)
    logical_and = comparison.logical_and
    logical_and_ = in_place(comparison.logical_and)
    logical_not = comparison.logical_not
    logical_not_ = in_place(comparison.logical_not)
    logical_or = comparison.logical_or
    logical_or_ = in_place(comparison.logical_or)
    logical_xor = comparison.logical_xor
    logical_xor_ = in_place(comparison.logical_xor)
    lt = comparison.lt
    lt_ = in_place(comparison.lt)
    masked_fill = comparison.masked_fill
    masked_fill_ = in_place(comparison.masked_fill)
    maximum = comparison.maximum
    minimum = comparison.minimum
    nan_to_num = composites.nan_to_num
    nan_to_num_ = in_place(composites.nan_to_num)
    ne = comparison.ne
    ne_ = in_place(comparison.ne)
    signbit = comparison.signbit

    absolute = abs
    absolute_ = abs_
    arccos = acos
    arccos_ = acos_
    arccosh = acosh
    arccosh_ = acosh_
    arcsin = asin
    arcsin_ = asin_
    arcsinh = asinh
    arcsinh_ = asinh_
    arctan = atan
    arctan_ = atan_
    arctan2 = atan2
    arctan2_ = atan2_
    arctanh = atanh
    arctanh_ = atanh_
    clip = clamp
    clip_ = clamp_
    conj_physical = arithmetic.conj_physical
    conj_physical_ = in_place(arithmetic.conj_physical)
    divide = div
    divide_ = div_
    fix = trunc
    fix_ = trunc_
    greater = gt
    greater_ = gt_
    greater_equal = ge
    greater_equal_ = ge_
    less = lt
    less_ = lt_
    less_equal = le
    less_equal_ = le_
    multiply = mul
    multiply_ = mul_
    negative = neg
    negative_ = neg_
    not_equal = ne
    not_equal_ = ne_
    subtract = sub
    subtract_ = sub_

    __add__, __radd__ = _arithmetic(arithmetic.add)
    __sub__, __rsub__ = _arithmetic(arithmetic.sub)
    __mul__, __rmul__ = _arithmetic(arithmetic.mul)
    __truediv__, __rtruediv__ = _arithmetic(arithmetic.true_divide)
    __iadd__, __isub__, __imul__, __itruediv__ = add_, sub_, mul_, true_divide_
    __div__, __rdiv__, __idiv__ = __truediv__, __rtruediv__, __itruediv__
    __floordiv__, __rfloordiv__, __ifloordiv__ = (
        _operator(arithmetic.floor_divide),
        _reflected(arithmetic.floor_divide),
        floor_divide_,
    )
    __mod__, __rmod__, __imod__ = (
        _operator(arithmetic.remainder),
        _reflected(arithmetic.remainder),
        remainder_,
    )
    __pow__, __rpow__, __ipow__ = _operator(arithmetic.pow), _reflected(arithmetic.pow), pow_
    __lshift__, __rlshift__, __ilshift__ = (
        _operator(comparison.bitwise_left_shift),
        _reflected(comparison.bitwise_left_shift),
        bitwise_left_shift_,
    )
    __rshift__, __rrshift__, __irshift__ = (
        _operator(comparison.bitwise_right_shift),
        _reflected(comparison.bitwise_right_shift),
        bitwise_right_shift_,
    )
    __xor__, __rxor__, __ixor__ = (
        _operator(comparison.bitwise_xor),
        _reflected(comparison.bitwise_xor),
        bitwise_xor_,
    )
    __and__, __rand__, __iand__ = (
        _operator(comparison.bitwise_and),
        _reflected(comparison.bitwise_and),
        bitwise_and_,
    )
    __or__, __ror__, __ior__ = (
        _operator(comparison.bitwise_or),
        _reflected(comparison.bitwise_or),
        bitwise_or_,
    )
    __matmul__, __rmatmul__ = _operator(matrix_products.matmul), _reflected(matrix_products.matmul)
    __eq__ = _operator(comparison.eq)  # type: ignore[assignment]
    __ne__ = _operator(comparison.ne)  # type: ignore[assignment]
    __lt__ = _operator(comparison.lt)
    __le__ = _operator(comparison.le)
    __gt__ = _operator(comparison.gt)
    __ge__ = _operator(comparison.ge)
    __neg__, __invert__ = neg, bitwise_not
    __hash__ = Attributes.__hash__

    def __abs__(self: Any) -> Tensor:  # written out, or type checkers refuse `abs(tensor)`
        return arithmetic.abs(self)
