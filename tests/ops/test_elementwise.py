from support.oracle import INF, NAN, Case, between, cases, each_case, each_placement, exactly, of

EXACT = ["abs", "neg", "sign", "square", "floor", "ceil", "round", "trunc", "frac", "relu"]
SMOOTH = ["exp", "exp2", "expm1", "atan", "sinh", "cosh", "tanh", "asinh", "sigmoid", "erf", "erfc"]
POSITIVE = ["log", "log2", "log10", "log1p", "sqrt", "rsqrt", "reciprocal"]
WITHIN_ONE = ["asin", "acos", "atanh", "tan", "erfinv"]
BINARY = ["add", "sub", "mul", "div", "remainder", "fmod", "maximum", "minimum", "fmax", "fmin"]
BINARY += ["atan2", "hypot", "copysign", "logaddexp"]
SPECIAL = [-INF, -1e30, -100.0, -2.5, -1.0, -0.0, 0.0, 0.5, 1.0, 1.5, 100.0, 1e30, INF, NAN]
EDGES = [-INF, -2.0, 0.0, 3.0, INF, NAN]
PAIRS = {"x": exactly([[each] for each in EDGES]), "y": exactly(EDGES), "grad": False}

CASES = [
    *(Case(f"torch.{name}(x * 2)", x=(3, 5)) for name in [*EXACT, *SMOOTH, "sin", "cos"]),
    *(Case(f"x.{name}()", x=between(0.1, 9, 3, 5)) for name in POSITIVE),
    *(Case(f"x.{name}()", x=between(-0.9, 0.9, 3, 5)) for name in WITHIN_ONE),
    Case("x.acosh()", x=between(1.1, 9, 3, 5)),
    *(Case(f"torch.{name}(x, y)", x=(2, 3, 5), y=(3, 1)) for name in BINARY),
    *cases(
        "x + 2, 2 + x, x - 2, 2 - x, +x, abs(x)",
        "x * 3, 3 * x, x / 4, 4 / x",
        "x.detach() // 0.3, 2 // x.detach(), x % 0.3, 2 % x.detach()",
        "x**2, x**3, x**-1, x**0, 2**x",
        "x.abs() ** 0.5, x.abs() ** y, x.abs() ** -1.7",
        "torch.add(x, y, alpha=2), torch.sub(x, y, alpha=0.5)",
        "torch.div(x, y, rounding_mode='floor'), torch.div(x, y, rounding_mode='trunc')",
        "x < y, x <= 0, x > y, x >= 0, x == y, x != x, 0 < x",
        "torch.where(x > 0, x, y), torch.where(x > 0, 1.0, y), x.where(y > 0, 0.0)",
        "x.clamp(-0.5, 0.5), x.clamp(min=0), x.clamp(max=0), x.clip(1, -1)",
        "x.clamp(y, y + 1), x.clamp_min(y), x.clamp_max(0.1)",
        "x.masked_fill(y > 0, 2.0), x.masked_fill(x > 0, torch.tensor(3.0))",
        "torch.lerp(x, y, 0.3), x.lerp(y, x.sigmoid())",
        "torch.addcmul(x, x, y, value=0.5), x.addcdiv(y, x.exp(), value=-2)",
        "F.silu(x), F.gelu(x), F.gelu(x, approximate='tanh')",
        "torch.logical_and(x > 0, y), torch.logical_or(x > 0, y > 0), torch.logical_not(x), x.logical_xor(y)",
        "torch.isclose(x, x + 1e-9), torch.allclose(x, y), torch.equal(x, x), torch.equal(x, y)",
        "x.round(decimals=1), x.signbit()",
        "x.deg2rad(), x.rad2deg(), torch.rsub(x, y), x.true_divide(2), x.sgn(), x.ge(y), x.gt(0)",
        "x.sigmoid().logit(eps=0.2), torch.xlogy(x.relu(), y.abs())",
        "torch.view_as_real(torch.polar(x.abs(), y)).sum(-1).contiguous()",
        "x + np.float32(2), x * np.int64(2), np.float32(2) * x.detach()",
        x=(4, 5),
        y=(4, 5),
    ),
    *cases(
        "x // y, x % y, x.fmod(y), x // -3, x % -3, x.div(-y, rounding_mode='trunc')",
        "x & y, x | y, x ^ y, ~x, x << y, x >> y, 6 & x",
        "x**2, x**y, 2**y, x.abs(), x.sign(), x.floor(), x.square()",
        "x / y, y.sqrt(), x.sin(), x.sigmoid(), x.clamp(0.5), x.clamp(-2, 2)",
        x=of("int32", 4, 5),
        y=of("int32", 4, 5, low=1, high=6),
    ),
    Case("x & y, x | y, x ^ y, ~x, x + y, x * y, x > y, x / 2", x=of("bool", 3, 7), y=of("bool", 7)),
    Case("x + y", x=(), y=()),
    Case("x * y", x=(3, 4), y=()),
    Case("x * y", x=(2, 1, 3, 1, 2, 1), y=(2, 1, 2, 1, 3)),
    Case("(x + y).exp()", x=(0, 3), y=(1, 3)),
    Case("x * 2 + 1", x=(257, 5)),
    Case(
        "x.permute(2, 0, 1) + y, y + x.permute(2, 0, 1), x.permute(1, 0, 2).exp()", x=(2, 3, 4), y=(4, 2, 3)
    ),
    # More operands than one dispatch may bind.
    Case("parts = [x.roll(i, 0).cumsum(0) for i in range(20)]; sum(parts)", x=(23,), layouts=["contiguous"]),
]

EDGE_CASES = [
    *(
        Case(", ".join(f"x.{name}()" for name in names[start : start + 6]), x=exactly(SPECIAL), grad=False)
        for names in (EXACT, SMOOTH, POSITIVE, WITHIN_ONE[:3])
        for start in range(0, len(names), 6)
    ),
    Case("x.sin(), x.cos()", x=exactly([1e3, -31415.9, 1e5, 1e9, 1e30, INF, NAN]), grad=False),
    *cases(
        "x.isnan(), x.isinf(), x.isfinite(), x.isposinf(), x.isneginf(), x.bool()",
        "x.nan_to_num(), x.nan_to_num(1.0, 2.0, 3.0), x.clamp(-1, 1)",
        "F.silu(x[1:-2]), F.gelu(x[1:-2]), F.gelu(x[1:-2], approximate='tanh')",
        x=exactly(SPECIAL),
        grad=False,
    ),
    *cases(
        "x + y, x - y, x * y, x / y",
        "x == y, x != y, x < y, x <= y, x > y, x >= y",
        "x.maximum(y), x.minimum(y), x.fmax(y), x.fmin(y)",
        "x**y, x.atan2(y), x.hypot(y), x.logaddexp(y)",
        "torch.where(x > 0, x, y), torch.isclose(x, y), torch.isclose(x, y, equal_nan=True)",
        **PAIRS,
    ),
    Case("x * 0, x - x, x + inf, x * nan", x=exactly(EDGES), grad=False),
    # Where a function has a corner, the gradient is a convention.
    *cases(
        "x.abs(), x.relu(), x.sign()",
        "x.maximum(y), x.minimum(y)",
        "x.clamp(0, 1), x.clamp(min=y), x.clamp(max=y)",
        "x**2, x**0, x**1, x.abs() ** (y + 1)",
        x=exactly([-1.0, 0.0, 0.0, 1.0, 2.0]),
        y=exactly([0.0, 0.0, 1.0, 1.0, 2.0]),
    ),
    Case("x.tanh(), x.sigmoid(), F.silu(x), F.gelu(x)", x=exactly([-1e4, -100.0, -20.0, 20.0, 100.0, 1e4])),
]

ERRORS = [
    *cases("x + y", "torch.where(x > 0, x, y)", "x.masked_fill(y > 0, 1)", x=(2, 3), y=(2,)),
    *cases(
        "x + 'one'",
        "x + None",
        "x & x",
        "~x",
        "x.clamp()",
        "torch.where(x, x, x)",
        "x.masked_fill(x, 1)",
        "torch.div(x, x, rounding_mode='up')",
        "F.gelu(x, approximate='roughly')",
        x=(3,),
    ),
    *cases("x - x", "-x", "1 - x", x=of("bool", 3)),
    *cases("x**-1", "torch.add(x, x, alpha=0.5)", x=of("int32", 3)),
    *cases("x < x", "x.floor()", "x.maximum(x)", x=of("complex64", 3)),
]


@each_placement(CASES)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


@each_case(EDGE_CASES)
def test_nan_infinity_and_corners(case, device):
    case.check()
