"""Each elementwise primitive, on the values that break GPUs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .case import ALL, BITS, COMPLEX, FLOATS, INEXACT, INTEGERS, NUMBERS, ORDERED, REALS, Case

# Each shader function serves one of these, and the narrower dtypes only load and store differently.
_ONE_FOR_EACH_FUNCTION = ("float32", "int64", "int32", "bool", "complex64")
# WGSL allows a division 2.5 ULP and a square root about as much, and our functions use a few of each.
_FUNCTION_ULPS = 16
_SERIES_ULPS = 256  # for functions that are long sums and recurrences


def _rows(
    ops: str,
    code: str,
    dtypes: Sequence[str],
    ulps: float = 0,
    floor: float | None = 0,
    situation: str = "hard",
) -> Iterator[Case]:
    for op in ops.split():
        case = Case(op, situation, code.replace("OP", op), ulps, floor)
        yield from case.over(dtypes, quick_dtypes=_ONE_FOR_EACH_FUNCTION)


def _exact() -> Iterator[Case]:
    yield from _rows("neg", "torch.OP(hard())", NUMBERS)
    yield from _rows("abs sign", "torch.OP(hard())", REALS)
    yield from _rows("floor ceil trunc round", "torch.OP(hard())", FLOATS)
    yield from _rows("isnan isinf", "torch.OP(hard())", INEXACT)
    yield from _rows("signbit frexp", "torch.OP(hard())", FLOATS)
    yield from _rows("conj real imag", "torch.OP(hard()) * 1.0", COMPLEX)
    yield from _rows("complex", "torch.OP(*pairs())", FLOATS[:1])
    yield from _rows("bitwise_not", "torch.OP(hard())", BITS)
    yield from _rows("eq ne", "torch.OP(*pairs())", ALL)
    yield from _rows("lt le maximum minimum", "torch.OP(*pairs())", ORDERED)
    yield from _rows("where", "torch.OP(indices(2, 1) > indices(2, 99) - 1, noise(99), noise(99))", ALL)
    yield from _rows("copysign", "torch.OP(*pairs())", FLOATS)
    step = Case("nextafter", "finite", "torch.nextafter(between(1, 9), between(-9, 9))")
    yield from step.over(FLOATS, quick_dtypes=FLOATS)
    yield from _rows("bitwise_and bitwise_or bitwise_xor", "torch.OP(*pairs())", BITS)
    yield from _rows("bitwise_left_shift bitwise_right_shift pow", "torch.OP(*pairs())", INTEGERS)
    yield from _rows("gcd", "torch.OP(*(each >> 1 for each in pairs()))", INTEGERS)
    yield from _rows("fmod", "torch.OP(*quotients())", REALS)
    yield from _rows("trunc_divide", "torch.div(*quotients(), rounding_mode='trunc')", INTEGERS)


def _arithmetic() -> Iterator[Case]:
    yield from _rows("add mul", "torch.OP(*pairs())", ORDERED, 1)
    yield from _rows("sub", "torch.OP(*pairs())", REALS, 1)
    yield from _rows("remainder", "torch.OP(*quotients())", REALS, 1)
    yield from _rows("floor_divide", "torch.OP(*quotients())", REALS, 4)
    yield from _rows("div", "torch.OP(*pairs())", FLOATS, 4)
    yield from _rows("pow atan2 hypot", "torch.OP(*pairs())", FLOATS, _FUNCTION_ULPS)
    # Libraries disagree on complex infinities, so these stay finite.
    pair = "torch.OP(between(-3, 3), between(-3, 3))"
    yield from _rows("add sub mul div", pair, COMPLEX, 8, situation="finite")
    yield from _rows("pow", pair, COMPLEX, _SERIES_ULPS, situation="finite")


def _functions() -> Iterator[Case]:
    ops = """reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan
        sinh cosh tanh asinh acosh atanh sigmoid"""
    yield from _rows(f"{ops} erf erfc", "torch.OP(hard())", FLOATS, _FUNCTION_ULPS)
    yield from _rows(f"{ops} abs angle", "torch.OP(between(-3, 3))", COMPLEX, 64, 1, "finite")
    for ops, operands in {
        "i0 i0e i1 i1e erfcx log_ndtr": "between(-6, 30)",
        "erfinv ndtri": "between(-1, 1)",
        "digamma gammaln": "between(0, 30)",
        "gammainc gammaincc": "between(0, 20), between(0, 20)",
        "chebyshev_polynomial_t legendre_polynomial_p": "between(-1, 1), indices(9, 1001)",
        "hermite_polynomial_h hermite_polynomial_he": "between(-9, -5), indices(9, 1001)",
        "laguerre_polynomial_l": "between(-9, 0), indices(9, 1001)",
    }.items():
        yield from _rows(ops, f"torch.special.OP({operands})", FLOATS[:1], _SERIES_ULPS, 1, "finite")


def _conversions() -> Iterator[Case]:
    for target in ALL:
        # Processors disagree on a float that does not fit its integer.
        fitting = {"int64": 2**62, "int32": 2**31 - 128}.get(target, 127)
        lowest = 0 if target == "uint8" else -fitting
        floats = f"hard().float().nan_to_num().clamp({lowest}, {fitting})" if target in INTEGERS else "hard()"
        to = f"to-{target}"
        yield from Case("copy", to, f"{floats}.to(torch.{target}, copy=True)").over(FLOATS)
        others = [each for each in BITS if each != target]
        yield from Case("copy", to, f"hard().to(torch.{target})").over(
            others, quick_dtypes=_ONE_FOR_EACH_FUNCTION if target in _ONE_FOR_EACH_FUNCTION else ()
        )
        values = "between(0, 127)" if target in INTEGERS else "hard()"
        from_complex = Case("copy", to, f"{values}.to(torch.{target}, copy=True)")
        yield from from_complex.over(COMPLEX if target in _ONE_FOR_EACH_FUNCTION else ())


def _sources() -> Iterator[Case]:
    yield from _rows("fill", "noise(1).new_full((7, 5), 101)", ALL, situation="odd")
    yield from _rows("arange", "torch.arange(2**33, 2**33 + 999, device=device).to(dtype)", INTEGERS[:2])
    draw = "(999,), generator=generator(), device=device, dtype=dtype"
    yield from _rows("randint", f"torch.randint(-(2**40), 2**50, {draw})", INTEGERS[:1], situation="stream")
    yield from _rows("rand", f"torch.rand({draw})", FLOATS, situation="stream")
    yield from _rows("randn", f"torch.randn({draw})", FLOATS, _FUNCTION_ULPS, 1, "stream")


def cases() -> Iterator[Case]:
    for table in (_exact, _arithmetic, _functions, _conversions, _sources):
        yield from table()
