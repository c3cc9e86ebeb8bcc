import pytest
from support.oracle import (
    DTYPES,
    FLOATS,
    INF,
    NAN,
    REALS,
    Case,
    between,
    cases,
    each_case,
    each_placement,
    exactly,
    of,
)

CASES = [
    *cases(
        "x.sum(), x.sum(1), x.sum(-1, keepdim=True)",
        "x.sum((0, 2)), x.sum([1, 2], True), x.sum(dim=None), x.sum(())",
        "x.mean(), x.mean(0), x.mean((0, 1), keepdim=True)",
        "x.prod(2), x[0].prod()",
        "x.amax(1), x.amin((0, 2), keepdim=True)",
        "x.max(), x.min(), torch.max(x, x.flip(0))",
        "x.max(1), x.min(dim=-1, keepdim=True), x.max(0).values, x.min(0).indices",
        "x.argmax(), x.argmin(1), x.argmax(-1, keepdim=True)",
        "x.var(), x.var(2, correction=0), x.var(1, unbiased=False, keepdim=True)",
        "x.std(2), torch.var_mean(x, (1, 2)), torch.std_mean(x)",
        "x.norm(), x.norm(1, dim=1), x.norm(3, dim=(0, 2), keepdim=True), x.norm(inf, dim=2)",
        "x.logsumexp(1), x.logsumexp((0, 2), keepdim=True)",
        "(x > 0).any(), (x > -2).all(1), x.any(dim=(0, 1), keepdim=True), (x > 0).sum(2), x.count_nonzero()",
        "x.cumsum(0), x.cumsum(1), x.cumsum(-1)",
        "(x * x).sum(1).sqrt() + x.mean()",
        x=(3, 4, 5),
    ),
    Case("x.sum(), x.mean(0), x.amax(), x.argmax(), x.max(0), x.prod(-1), x.cumsum(0)", x=()),
    Case("x.sum(), x.sum(0), x.sum(1), x.prod(0), x.mean(0), x.amax(1), x.argmax(1), x.cumsum(0)", x=(0, 3)),
    Case("x.all(), x.any(), x.any(0), x.logsumexp(0), x.norm()", x=(0, 3), grad=False),
    Case(
        "x.sum(dtype=torch.float32), x.mean(dtype=torch.float32), x.cumsum(0, dtype=torch.int32)",
        x=of("int8", 9),
    ),
    *(
        Case("x.sum(1), x.prod(0), x.cumsum(1), x.any(0)", x=of(name, 3, 7), grad=False, layouts=["offset"])
        for name in DTYPES
        if name not in ("float16", "bfloat16")
    ),
    *(
        Case(
            "x.sum(0), x.amax(1), x.amin(0), x.argmax(1)",
            x=of(name, 5, 7),
            grad=False,
            layouts=["contiguous"],
        )
        for name in REALS
    ),
]

TIES = exactly([[1.0, 3.0, 3.0, 0.0], [0.0, 0.0, 2.0, 2.0]])
UNUSUAL = exactly(
    [[1.0, NAN, 3.0, NAN], [-INF, -INF, -INF, -INF], [INF, 1.0, INF, 2.0], [INF, -INF, 0.0, 1.0]]
)

EDGE_CASES = [
    *cases("x.amax(1), x.amin(1)", "x.max(), x.min()", "x.max(1), x.min(1)", "x.prod(1), x.prod(0)", x=TIES),
    Case("x.norm(), x.norm(1)", x=exactly([0.0, 0.0])),
    *cases(
        "x.sum(1), x.mean(1), x.prod(1), x.cumsum(1)",
        "x.amax(1), x.amin(1), x.max(), x.argmax(1), x.argmin(1), x.max(0)",
        "x.logsumexp(1), x.any(1), x.all(1)",
        x=UNUSUAL,
        grad=False,
    ),
    Case("x.var(1), x.std(1)", x=between(99, 101, 4, 48), grad=False),
    Case("x.logsumexp(0)", x=exactly([100.0, 100.0, -100.0])),
    Case("torch.ones(30000, dtype=torch.float16).sum(), torch.full((5000,), 300.0).half().mean()"),
    Case("torch.ones(4096, 3, dtype=torch.bfloat16).sum(0), torch.ones(3000).half().cumsum(0)[-1]"),
]

# Sizes on either side of a vec4, a lane group, a scan's piece and a single pass.
SIZES = [
    *(
        Case(f"x.sum({dim}), x.amax({dim})", x=between(0, 1, *shape), grad=False)
        for shape in [(1, 3), (5, 257), (300, 4), (1030, 7), (2, 5000), (70_001, 3), (2, 300_000)]
        for dim in (0, 1)
    ),
    Case("x.sum(), x.amin(), x.argmax()", x=between(0, 1, 1_200_003), grad=False),
    Case("x.sum(0)", x=of("int32", 300_000, 2)),
    Case("x.sum(1), x.sum((0, 2))", x=(3, 600, 9), grad=False),
    *(
        Case(f"x.cumsum({dim})", x=of("int32", *shape))
        for shape, dim in [((2, 128), 1), ((2, 129), 1), ((300, 5), 0), ((40_000,), 0)]
    ),
    # And of a scan's tile, its single pass, and its longest piece.
    *(
        Case("x.cumsum(1)", x=of("int64", *shape, low=-(2**40), high=2**40))
        for shape in [(300, 1), (301, 3), (70, 21), (3, 1024), (3, 1025), (2, 8192), (3, 8193), (130, 9220)]
    ),
    Case("x.expand(129, -1).cumsum(1, dtype=torch.int32)[::64, ::7]", x=of("int32", 132_001)),
    *(Case("(x * 2).cumsum(1, dtype=x.dtype) + x", x=of(name, 3, 1030)) for name in ("int8", "int16")),
    Case("x.float().t().cumsum(1), x.half().cumsum(0)", x=of("int32", 9001, 2, low=-1, high=2)),
    Case("x.cumsum(1), x.cfloat().cumsum(1)", x=between(0, 1, 2, 10_001)),
]

ERRORS = [
    *cases("x.sum(2)", "x.sum((0, 0))", "x.cumsum(2)", "x.argmax(-3)", "x.max(2)", x=(2, 3)),
    *cases("x.max()", "x.amax(0)", "x.min(0)", "x.argmax()", "x.argmin(0)", x=(0, 3)),
    *cases("x.mean()", "x.var()", "x.norm()", x=of("int64", 3)),
]


@each_placement(CASES)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


@each_case(EDGE_CASES)
def test_ties_nan_and_precision(case, device):
    case.check()


@each_case(SIZES)
def test_every_kernel_at_its_boundaries(case, kernel_variants):
    case.check()


EXTREMES = [
    [-INF] * 5,
    [INF] * 5,
    [-INF, -INF, -NAN, -INF, INF],
    [INF, INF, INF, -INF, NAN],
    [-3.0, -1e-30, -2.0, -INF, -6e4],
    [1e-30, 6e4, -1.0, 0.0, INF],
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("repeats", [1, 14_001])
def test_extremes_of_infinities_and_nan_of_either_sign(dtype, repeats, kernel_variants):
    rows = f"x = x.repeat(1, {repeats}); y = x.t().contiguous()"
    code = f"{rows}; x.amax(1), x.amin(1), y.amax(0), y.amin(0)"
    Case(code, x=exactly(EXTREMES, dtype), grad=False).check()
