import pytest
from support.oracle import (
    INF,
    NAN,
    Case,
    Counted,
    between,
    cases,
    each_case,
    each_placement,
    exactly,
    noise,
    of,
    resident,
)

import wgpu_tensor

CASES = [
    *cases(
        "x.softmax(-1)",
        "x.softmax(0), torch.softmax(x, 1)",
        "x.log_softmax(-1), F.log_softmax(x, dim=1)",
        "F.layer_norm(x, (5,))",
        "F.layer_norm(x, (5,), w[0], b[0], eps=1e-2)",
        "F.layer_norm(x, (4, 5), w, b)",
        "F.rms_norm(x, (5,))",
        "F.rms_norm(x, [4, 5], w, eps=1e-2)",
        x=(3, 4, 5),
        w=(4, 5),
        b=(4, 5),
    ),
    Case("x.softmax(0), x.log_softmax(-1)", x=()),
    Case("x.softmax(0), x.softmax(1), F.layer_norm(x, (3,))", x=(0, 3)),
    Case("x.softmax(1, dtype=torch.float32)", x=of("float16", 3, 5), grad=False),
    Case("x.softmax(1), x.log_softmax(1)", x=exactly([[1e4, 1e4 - 1, -1e4], [-1e4, -1e4, -1e4 - 2]])),
    Case("x.softmax(1)", x=exactly([[-INF, 0.0, 1.0], [2.0, -INF, -INF]])),
]

ROWS = "x.softmax(1), x.log_softmax(1), F.layer_norm(x, x.shape[1:], w, w), F.rms_norm(x, x.shape[1:], w)"
UNUSUAL = [[-INF, -INF, -INF], [0.0, INF, 1.0], [1.0, NAN, 2.0], [-INF, 0.0, 1.0], [0.0, 0.0, 0.0]]

KERNELS = [
    *(
        Case(ROWS, x=(rows, length), w=(length,), grad=False)
        for rows, length in [(3, 1), (300, 7), (5, 64), (3, 1027), (1, 50_000), (3, 16_385), (1, 151_936)]
    ),
    *(Case(ROWS, x=of(name, 3, 37), w=of(name, 37), grad=False) for name in ("float16", "bfloat16")),
    Case("x.softmax(1), x.log_softmax(1)", x=exactly(UNUSUAL), grad=False),
    *(Case(ROWS, x=of(name, 2, 17_001), w=of(name, 17_001), grad=False) for name in ("float16", "bfloat16")),
    # Whole pieces of a long row are -inf, or hold its only NaN or +inf.
    Case(
        "x = F.pad(x, (9000, 9001), value=-inf); x.softmax(1), x.log_softmax(1)",
        x=exactly([*UNUSUAL, [-NAN, 0.0, 1.0], [3e38, NAN, -3e38], [-3e38, -3e38, -INF]]),
        grad=False,
    ),
    Case("(x.t() * 2 + y).softmax(1) * y * 1e4", x=(20_000, 3), y=(20_000,), grad=False),
    # The pieces have means far apart.
    Case("F.layer_norm(x + torch.arange(30_000) / 300, (30_000,))", x=(2, 30_000)),
    Case("(x * 2 + y).softmax(1) * y", x=(6, 20), y=(20,), grad=False),
    Case("x.softmax(1)", x=(70_001, 3), grad=False),
    # Sixty-fourths stay exact beside the offset, which a one-pass variance would not survive.
    Case("F.layer_norm((x * 64).round() / 64 + 1024, (64,)).std(1)", x=between(-2, 2, 4, 64), grad=False),
]

ERRORS = [
    *cases(
        "x.softmax(2)", "F.layer_norm(x, (2,))", "F.layer_norm(x, (3,), x)", "F.rms_norm(x, (4,))", x=(2, 3)
    ),
    Case("x.softmax(0)", x=of("int32", 3)),
]


@each_placement(CASES)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


@each_case(KERNELS)
def test_every_kernel(case, kernel_variants):
    case.check()


@pytest.mark.parametrize(
    ("shape", "on_hardware"), [((1, 16_384), 1), ((1, 151_936), 2), ((8, 32_000), 2), ((130, 16_388), 1)]
)
def test_only_few_long_rows_take_two_passes(shape, on_hardware, kernel_variants):
    x = resident(noise(wgpu_tensor, *shape))
    with Counted() as counted:
        results = x.softmax(1), wgpu_tensor.nn.functional.rms_norm(x, shape[1:])
        wgpu_tensor.webgpu.synchronize()
    assert counted.dispatches == len(results) * (on_hardware if kernel_variants == "hardware" else 1)
