"""The functions of `shaders/lib` against PyTorch, on special values and seeded samples."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import pytest
import torch
from support import shader_harness
from support.paths import ROOT
from support.shader_harness import KINDS, evaluate, kind_of

LIBRARY = sorted((ROOT / "shaders" / "lib").glob("*.wgsl"))
SAMPLES = 20_000
TINY = float(np.finfo(np.float32).tiny)
HUGE = float(np.finfo(np.float32).max)
TORCH_DTYPES = {
    "f32": torch.float32,
    "i32": torch.int32,
    "i64": torch.int64,
    "bool": torch.bool,
    "c64": torch.complex64,
}

# Each table gives a function's largest error in units in the last place.
EXACT = 0
FLOAT_UNARY = {
    **dict.fromkeys(["neg", "abs", "sign", "floor", "ceil", "round", "trunc"], EXACT),
    **dict.fromkeys(["isnan", "isinf", "signbit"], EXACT),
    **dict.fromkeys(["sqrt", "rsqrt", "reciprocal", "sigmoid", "erf", "erfc"], 4),
    **dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "log10", "log1p"], 4),
    **dict.fromkeys(["sin", "cos", "tan", "asin", "acos", "atan"], 4),
    **dict.fromkeys(["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"], 4),
}
FLOAT_BINARY = {
    **dict.fromkeys(["fmod", "maximum", "minimum", "copysign", "eq", "ne", "lt", "le"], EXACT),
    **dict.fromkeys(["add", "sub", "mul", "remainder", "pow"], 1),
    **dict.fromkeys(["div", "floor_divide", "atan2", "hypot"], 4),
}
COMPLEX_UNARY = {
    **dict.fromkeys(["neg", "conj", "real", "imag", "isnan", "isinf"], EXACT),
    **dict.fromkeys(["abs", "angle", "reciprocal", "sqrt", "exp", "log"], 4),
    **dict.fromkeys(["rsqrt", "sin", "cos", "sinh", "cosh"], 6),  # two inexact factors
    **dict.fromkeys(["log2", "log10"], 6),
    **dict.fromkeys(["tan", "tanh"], 10),  # a ratio of two such products
}
COMPLEX_BINARY = {"eq": EXACT, "ne": EXACT, "add": 1, "sub": 1, "mul": 4, "div": 4}

COMPARISONS = ["eq", "ne", "lt", "le"]
LOGIC = ["add", "mul", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor", *COMPARISONS]
INTEGER_UNARY = ["neg", "abs", "sign", "bitwise_not"]
INTEGER_BINARY = [*LOGIC, "sub", "pow", "shift_left", "shift_right"]
INTEGER_DIVISION = ["floor_divide", "trunc_divide", "fmod", "remainder"]

ORACLES: dict[str, Callable[..., torch.Tensor]] = {
    "trunc_divide": partial(torch.div, rounding_mode="trunc"),
    "shift_left": torch.bitwise_left_shift,
    "shift_right": torch.bitwise_right_shift,
    "conj": torch.conj_physical,
    # PyTorch multiplies the second operand by alpha, which spreads NaN between a complex value's parts.
    "add": lambda a, b: torch.from_numpy(a.numpy() + b.numpy()),
    "sub": lambda a, b: torch.from_numpy(a.numpy() - b.numpy()),
}


def reference(op: str, *operands: np.ndarray) -> np.ndarray:
    """PyTorch's result, in double precision where it is a float."""
    wider = {"f32": np.float64, "c64": np.complex128}
    tensors = [torch.from_numpy(x.astype(wider.get(kind_of(x), x.dtype))) for x in operands]
    with np.errstate(invalid="ignore"):
        return (ORACLES.get(op) or getattr(torch, op))(*tensors).numpy()


def narrowed(values: np.ndarray) -> np.ndarray:
    narrower = {np.float64: np.float32, np.complex128: np.complex64}
    with np.errstate(over="ignore"):
        return values.astype(narrower.get(values.dtype.type, values.dtype))


def outcomes(ops: Sequence[str], *operands: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each op's actual and expected values, from one shader."""
    kind = kind_of(operands[0])
    expected = {op: reference(op, *operands) for op in ops}
    actual = evaluate({f"{op}_{kind}": kind_of(narrowed(expected[op])) for op in ops}, operands)
    return {op: (actual[f"{op}_{kind}"], expected[op]) for op in ops}


def ulp_errors(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Errors in units of the last place of |expected|. NaN and infinity must match; subnormals may flush."""
    if expected.dtype.kind not in "fc":
        return np.where(actual == expected, 0.0, np.inf)
    parts = [np.real, np.imag] if expected.dtype.kind == "c" else [np.real]
    size = np.hypot.reduce([np.nan_to_num(part(expected), posinf=0, neginf=0) for part in parts], initial=0)
    unit = np.exp2(np.floor(np.log2(np.maximum(size, TINY))) - 23)
    errors = np.zeros(len(actual))
    for part in parts:
        got, want, rounded = part(actual), part(expected), part(narrowed(expected))
        flushed = (got == 0) & (np.abs(want) < TINY)
        same = (np.isnan(got) & np.isnan(want)) | (np.isinf(got) & (got == rounded)) | flushed
        with np.errstate(invalid="ignore"):
            distance = np.nan_to_num(np.abs(got - want) / unit, nan=np.inf, posinf=np.inf)
        errors = np.maximum(errors, np.where(same, 0, distance))
    return errors


def assert_none(wrong: np.ndarray, *columns: np.ndarray) -> None:
    """Lists the first wrong rows: the operands, then the actual and the expected value."""
    rows = ["  ".join(str(column[index]) for column in columns) for index in np.flatnonzero(wrong)[:8]]
    assert not rows, f"{wrong.sum()} of {wrong.size} wrong:\n" + "\n".join(rows)


def assert_within(ulps: float, actual: np.ndarray, expected: np.ndarray, *operands: np.ndarray) -> None:
    assert_none(ulp_errors(actual, expected) > ulps, *operands, actual, expected)


def assert_identical(actual: np.ndarray, expected: np.ndarray, *operands: np.ndarray) -> None:
    """Equal to the bit, but for the payload of a NaN."""
    assert actual.dtype == expected.dtype
    differs = (actual.view(np.uint8) != expected.view(np.uint8)).reshape(len(actual), -1).any(axis=1)
    assert_none(differs & ~(np.isnan(actual) & np.isnan(expected)), *operands, actual, expected)


def both_signs(values: Sequence[float] | np.ndarray) -> np.ndarray:
    magnitudes = np.asarray(values, np.float32)
    return np.concatenate([magnitudes, -magnitudes])


def with_neighbours(values: Sequence[float] | np.ndarray) -> np.ndarray:
    bits = np.asarray(values, np.float32).view(np.int32)
    return np.concatenate([bits - 1, bits, bits + 1]).view(np.float32)


def all_pairs(values: np.ndarray) -> np.ndarray:
    return np.stack([np.repeat(values, len(values)), np.tile(values, len(values))])


def spread(rng: np.random.Generator, lowest_power: float, highest_power: float) -> np.ndarray:
    """Floats of either sign with evenly spread exponents."""
    magnitudes = np.exp2(rng.uniform(lowest_power, highest_power, SAMPLES))
    return (magnitudes * rng.choice([-1, 1], SAMPLES)).astype(np.float32)


def complex_from(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    return np.stack([real, imag], axis=1).astype(np.float32).view(np.complex64).ravel()


SPECIAL_FLOATS = both_signs(
    [0, TINY, 1e-20, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 10, 89, 2**23 + 1, 2**24, 2**31, 1e20, HUGE, np.inf, np.nan]
)


@cache
def floats() -> np.ndarray:
    rng = np.random.default_rng(0)
    seams = [0.5, 0.7, 1, 2**0.5, 0.5**0.5, 4, 10, 20, 88.72284, 89.415985, 128, 4096, 6400, 2**63]
    # Range reduction cancels most beside a multiple of pi / 2; no float lies nearer to one than the last.
    cancelling = [*(np.arange(1, 5000) * np.pi / 2), 16367173 * 2.0**72]
    parts = [SPECIAL_FLOATS, both_signs(with_neighbours(seams + cancelling))]
    parts += [spread(rng, -126, 127.99), spread(rng, -12, 14), 1 + spread(rng, -24, -1)]
    parts += [rng.uniform(-bound, bound, SAMPLES) for bound in (1, 3, 11, 130)]
    return np.concatenate(parts, dtype=np.float32)


@cache
def float_pairs() -> np.ndarray:
    rng = np.random.default_rng(1)
    bases = np.abs(np.concatenate([spread(rng, -1, 1), 1 + spread(rng, -22, -2), spread(rng, -120, 120)]))
    parts = [
        all_pairs(SPECIAL_FLOATS),
        all_pairs(np.arange(-30, 31) / 2),
        [spread(rng, -100, 127.99), spread(rng, -100, 127.99)],
        [spread(rng, -6, 8), spread(rng, -6, 8)],
        [bases, rng.uniform(-130, 130, len(bases)) / np.log2(bases)],  # powers over the whole range
        [np.full(SAMPLES, 10000), rng.uniform(-1, 1, SAMPLES)],
    ]
    return np.concatenate(parts, axis=1, dtype=np.float32)


@cache
def complexes() -> np.ndarray:
    rng = np.random.default_rng(2)
    parts = [all_pairs(both_signs([0, 0.5, 1, 2, 25, 89, 1e30, np.inf, np.nan]))]
    parts += [[spread(rng, *powers), spread(rng, *powers)] for powers in [(-3, 3), (-12, 8), (-60, 60)]]
    return complex_from(*np.concatenate(parts, axis=1))


@cache
def complex_pairs() -> np.ndarray:
    special = all_pairs(complex_from(*all_pairs(np.array([0, 1, -2, np.inf, np.nan]))))
    finite = complexes()[-3 * SAMPLES :]
    return np.concatenate([special, [finite, np.random.default_rng(3).permutation(finite)]], axis=1)


@cache
def integer_pairs(kind: str) -> np.ndarray:
    rng = np.random.default_rng(4)
    dtype = KINDS[kind].dtype
    limits = np.iinfo(dtype)
    magnitudes = [0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 65, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**32 + 1]
    special = [sign * value for value in magnitudes if value <= limits.max for sign in (1, -1)]
    full = rng.integers(limits.min, limits.max, (2, SAMPLES), dtype)
    every_size = full >> rng.integers(0, limits.bits, full.shape, dtype)
    return np.concatenate(
        [all_pairs(np.array([*special, limits.min, limits.max], dtype)), every_size], axis=1
    )


@cache
def float_unary_outcomes() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    return outcomes(list(FLOAT_UNARY), floats())


@cache
def float_binary_outcomes() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    return outcomes(list(FLOAT_BINARY), *float_pairs())


@cache
def complex_unary_outcomes() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    return outcomes(list(COMPLEX_UNARY), complexes())


@cache
def complex_binary_outcomes() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    return outcomes(list(COMPLEX_BINARY), *complex_pairs())


def assert_zeros_keep_signs(actual: np.ndarray, expected: np.ndarray, *operands: np.ndarray) -> None:
    wrong = (expected == 0) & (np.signbit(actual) != np.signbit(expected))
    assert_none(wrong, *operands, actual, expected)


@pytest.mark.parametrize("op", FLOAT_UNARY)
def test_float_unary(op: str) -> None:
    actual, expected = float_unary_outcomes()[op]
    assert_within(FLOAT_UNARY[op], actual, expected, floats())
    assert_zeros_keep_signs(actual, expected, floats())


@pytest.mark.parametrize("op", FLOAT_BINARY)
def test_float_binary(op: str) -> None:
    actual, expected = float_binary_outcomes()[op]
    assert_within(FLOAT_BINARY[op], actual, expected, *float_pairs())
    # Between two zeros, PyTorch's own choice depends on the element's position.
    if op not in ("maximum", "minimum"):
        assert_zeros_keep_signs(actual, expected, *float_pairs())


def assert_right_or_flushed(ulps: dict[str, int], *operands: np.ndarray) -> None:
    """Each result is that of the operands as they are, or with some subnormal ones taken as zero."""
    readings = [(x, np.where(np.abs(x) < TINY, np.copysign(0, x), x)) for x in operands]
    for op, (actual, expected) in outcomes(list(ulps), *operands).items():
        errors = [ulp_errors(actual, reference(op, *reading)) for reading in itertools.product(*readings)]
        assert_none(np.min(errors, axis=0) > ulps[op], np.full(len(actual), op), *operands, actual, expected)


def test_subnormal_operands() -> None:
    subnormals = both_signs([1e-45, 1e-40, 1.1e-38])
    assert_right_or_flushed(FLOAT_UNARY, subnormals)
    others = both_signs([0, 0.5, 1, 3, 1e20, np.inf, np.nan])
    assert_right_or_flushed(FLOAT_BINARY, *all_pairs(np.concatenate([subnormals, others])))


def test_pow_is_exact_where_f32_holds_the_result() -> None:
    whole = [(base, power) for base in range(-300, 301) for power in range(25) if abs(base**power) <= 2**24]
    roots = [(root**degree, 1 / degree) for root in range(1, 64) for degree in (2, 4)]
    halvings = [(2, -power) for power in range(127)]
    a, b = np.array(whole + roots + halvings, np.float32).T
    actual, expected = outcomes(["pow"], a, b)["pow"]
    assert_identical(actual, narrowed(expected), a, b)


def test_floor_divide_is_exact_for_moderate_quotients() -> None:
    actual, expected = float_binary_outcomes()["floor_divide"]
    assert_none((np.abs(expected) < 2**20) & (actual != expected), *float_pairs(), actual, expected)


@pytest.mark.parametrize(("op", "base", "highest"), [("log2", 2.0, 126), ("log10", 10.0, 37)])
def test_logarithm_of_a_power_of_its_base_is_whole(op: str, base: float, highest: int) -> None:
    powers = np.arange(-highest, highest + 1)
    x = (base**powers).astype(np.float32)
    assert_identical(outcomes([op], x)[op][0], powers.astype(np.float32), x)


@pytest.mark.parametrize("op", COMPLEX_UNARY)
def test_complex_unary(op: str) -> None:
    assert_within(COMPLEX_UNARY[op], *complex_unary_outcomes()[op], complexes())


@pytest.mark.parametrize("op", COMPLEX_BINARY)
def test_complex_binary(op: str) -> None:
    assert_within(COMPLEX_BINARY[op], *complex_binary_outcomes()[op], *complex_pairs())


INVERSES = ["asin", "acos", "atan", "asinh", "acosh", "atanh"]


def test_complex_inverse_functions() -> None:
    # PyTorch's vectorized forms lose digits and special values; NumPy's are those of the C library.
    z = complexes()
    for name, actual in evaluate({f"{op}_c64": "c64" for op in INVERSES}, [z]).items():
        with np.errstate(all="ignore"):
            expected = getattr(np, "arc" + name[1:-4])(z.astype(np.complex128))
        # Beside a NaN, the C standard leaves the sign of the other part open.
        beside_nan = np.isnan(expected)
        for each in (actual, expected):
            each[beside_nan] = complex_from(np.abs(each.real), np.abs(each.imag))[beside_nan]
        assert_within(8, actual, expected, np.full(len(z), name), z)


def test_complex_functions_that_are_exact_near_zero() -> None:
    rng = np.random.default_rng(6)
    z = np.concatenate([complex_from(spread(rng, low, 2), spread(rng, low, 2)) for low in (-60, -4)])
    for actual, expected in outcomes(["expm1", "log1p", "exp2"], z).values():
        assert_within(8, actual, expected, z)


def test_complex_sigmoid() -> None:
    z = complexes()
    actual, expected = outcomes(["sigmoid"], z)["sigmoid"]
    # Far to the left, PyTorch's e^-z overflows and may give NaN for a result that is zero.
    expected[(z.real < -700) & np.isfinite(z.imag)] = 0
    # Near a pole the sum 1 + e^-z cancels, which magnifies the error by |1 - sigmoid(z)|.
    magnification = np.maximum(1, np.nan_to_num(np.abs(1 - expected)))
    assert_none(ulp_errors(actual, expected) > 6 * magnification, z, actual, expected)


def test_complex_pow() -> None:
    rng = np.random.default_rng(5)
    a, b = (complex_from(spread(rng, -4, 3), spread(rng, -4, 3)) for _ in range(2))
    a[:2], b[:2] = 0, [2, 0.5 + 1j]
    actual, expected = outcomes(["pow"], a, b)["pow"]
    # The exponential turns the absolute error of b * log(a) into a relative one.
    magnification = 1 + np.abs(b * np.log(np.where(a == 0, 1, a)))
    assert_none(ulp_errors(actual, expected) > 4 * magnification, a, b, actual, expected)


@pytest.mark.parametrize("kind", ["i32", "i64"])
@pytest.mark.parametrize(("ops", "arity"), [(INTEGER_UNARY, 1), (INTEGER_BINARY, 2)], ids=["unary", "binary"])
def test_integer_ops(kind: str, ops: list[str], arity: int) -> None:
    operands = integer_pairs(kind)[:arity]
    for op, (actual, expected) in outcomes(ops, *operands).items():
        assert_identical(actual, expected, np.full(len(actual), op), *operands)


@pytest.mark.parametrize("kind", ["i32", "i64"])
def test_integer_division(kind: str) -> None:
    a, b = integer_pairs(kind)
    actual = evaluate({f"{op}_{kind}": kind for op in INTEGER_DIVISION}, [a, b])
    # The shader must survive these, but PyTorch raises on the first and the processor traps on the second.
    defined = (b != 0) & ~((a == np.iinfo(a.dtype).min) & (b == -1))
    a, b = a[defined], b[defined]
    for op in INTEGER_DIVISION:
        assert_identical(actual[f"{op}_{kind}"][defined], reference(op, a, b), np.full(len(a), op), a, b)


def test_bool_ops() -> None:
    a, b = all_pairs(np.array([False, True]))
    for op, (actual, expected) in (outcomes(LOGIC, a, b) | outcomes(["bitwise_not"], a)).items():
        assert_identical(actual, expected, np.full(len(a), op), a, b)


def values_of(kind: str) -> np.ndarray:
    if kind in ("i32", "i64"):
        # Halfway between two floats, and one to either side.
        ties = np.array([[2**24 + 1], [2**24 + 3], [-(2**25) + 1]]) << np.arange(39)
        near_ties = np.add.outer(ties, [-1, 0, 1]).ravel()
        return np.concatenate([integer_pairs(kind)[0], near_ties.astype(KINDS[kind].dtype)])
    return {"f32": floats(), "c64": complexes(), "bool": np.array([False, True, True])}[kind]


@pytest.mark.parametrize("kind", TORCH_DTYPES)
def test_where(kind: str) -> None:
    a = values_of(kind)
    b = a[::-1]
    condition = np.arange(len(a)) % 3 == 0
    (actual,) = evaluate({f"where_{kind}": kind}, [condition, a, b]).values()
    assert_identical(actual, np.where(condition, a, b), condition, a, b)


@pytest.mark.filterwarnings("ignore:Casting complex values")
@pytest.mark.parametrize("source", TORCH_DTYPES)
def test_casts(source: str) -> None:
    x = values_of(source)
    targets = [kind for kind in TORCH_DTYPES if kind != source]
    actual = evaluate({f"{target}_from_{source}": target for target in targets}, [x])
    for target in targets:
        expected = torch.from_numpy(x).to(TORCH_DTYPES[target]).numpy()
        if x.dtype.kind in "fc" and expected.dtype.kind == "i":
            # Out of range, PyTorch's result depends on the processor; ours is that of x86.
            lowest = np.iinfo(expected.dtype).min
            expected = np.where(np.abs(x.real) < -float(lowest), expected, lowest)
        assert_identical(actual[f"{target}_from_{source}"], expected, np.full(len(x), target), x)


def test_making_values() -> None:
    made = evaluate({"infinity_f32": "f32", "nan_f32": "f32"}, [])
    assert np.isposinf(made["infinity_f32"]) and np.isnan(made["nan_f32"])
    real, imag = all_pairs(SPECIAL_FLOATS)
    assert_identical(evaluate({"complex_f32": "c64"}, [real, imag])["complex_f32"], complex_from(real, imag))


HALF_TYPES = {"f16": torch.float16, "bf16": torch.bfloat16}


def decoded(patterns: np.ndarray, name: str) -> np.ndarray:
    return torch.from_numpy(patterns.astype(np.int16)).view(HALF_TYPES[name]).float().numpy()


@pytest.mark.parametrize("name", HALF_TYPES)
def test_decoding_every_pattern(name: str) -> None:
    low = np.arange(1 << 16, dtype=np.uint32)
    high = np.random.default_rng(6).permutation(low)
    words = low | (high << 16)
    (single,) = evaluate({f"decode_{name}": "f32"}, [words]).values()
    assert_identical(single, decoded(low, name), low)
    if name == "f16":  # which quantized blocks have as scales
        (scale,) = evaluate({"decode_f16_scale": "f32"}, [words]).values()
        assert_identical(scale, decoded(low, name), low)


@pytest.mark.parametrize("name", HALF_TYPES)
def test_encoding_around_every_tie(name: str) -> None:
    steps = decoded(np.arange(1 << 15), name)
    steps = steps[np.isfinite(steps)].astype(np.float64)
    gaps = np.diff(steps)
    ties = steps + np.append(gaps, gaps[-1]) / 2
    nan_payloads = np.array([0x7F800001, 0x7FFFFFFF], np.uint32).view(np.float32)
    x = np.concatenate([floats(), both_signs(steps), both_signs(with_neighbours(ties)), nan_payloads])
    encoded, narrow = evaluate({f"encode_{name}": "u32", f"narrow_{name}": "f32"}, [x]).values()
    expected = torch.from_numpy(x).to(HALF_TYPES[name]).float().numpy()
    assert encoded.max() < 1 << 16
    assert_identical(decoded(encoded, name), expected, x)
    assert_identical(narrow, expected, x)


def test_narrow_integers_wrap() -> None:
    x = values_of("i32")
    dtypes = {"narrow_i16": np.int16, "narrow_i8": np.int8, "narrow_u8": np.uint8}
    for name, actual in evaluate(dict.fromkeys(dtypes, "i32"), [x]).items():
        assert_identical(actual, x.astype(dtypes[name]).astype(np.int32), x)


def test_threefry_known_answers() -> None:
    # Random123's vectors for Threefry-2x32 with 20 rounds: key, counter and result.
    vectors = [
        [(0x00000000, 0x00000000), (0x00000000, 0x00000000), (0x6B200159, 0x99BA4EFE)],
        [(0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)],
        [(0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)],
    ]
    key, counter, expected = np.array(vectors, np.uint32).view(np.int64)[..., 0].T.copy()
    assert_identical(evaluate({"random_bits_i64": "i64"}, [key, counter])["random_bits_i64"], expected)


def test_library_holds_only_uniquely_named_functions_and_constants() -> None:
    lines = itertools.chain.from_iterable(path.read_text(encoding="utf-8").splitlines() for path in LIBRARY)
    top_level = [line for line in lines if re.match(r"[\w@]", line)]
    assert [line for line in top_level if not line.startswith(("fn ", "const "))] == []
    names = [re.split(r"\W", line)[1] for line in top_level]
    assert [name for name in set(names) if names.count(name) > 1] == []


def test_scales_survive_a_gpu_that_flushes_subnormal_halves(monkeypatch) -> None:
    link = shader_harness.link
    flushing = "unpack2x16float(select(word, word & 0x8000u, (word & 0x7c00u) == 0u))"
    monkeypatch.setattr(
        shader_harness, "link", lambda text: link(text).replace("unpack2x16float(word)", flushing)
    )
    words = np.concatenate([np.arange(1, 1024), 0x8000 + np.arange(1, 1024)]).astype(np.uint32)
    plain, scale = evaluate({"decode_f16": "f32", "decode_f16_scale": "f32"}, [words]).values()
    assert not plain.any()
    assert_identical(scale, decoded(words, "f16"), words)
