import numpy as np
import pytest
import torch
from support.op_tables import placements
from support.oracle import INF, NAN, between, cases, each_case, exactly, of

import wgpu_tensor

CASES = [
    *cases("x.lgamma(), x.i0()", x=between(0.2, 6, 3, 4)),
    *cases("x.sinc(), torch.special.log_ndtr(x), x.fmax(x[0]), x.logaddexp2(x[1]), x.ldexp(x[2])", x=(3, 4)),
]

EDGES = exactly([-INF, -2, -1, -0.5, -0.0, 0, 0.5, 1, 2, INF, NAN])
VARIANTS = [
    *cases(
        "[getattr(torch.special, name)(x) for name in ('i0e', 'i1', 'i1e', 'erfcx', 'ndtr', 'entr', 'psi')]",
        "torch.special.ndtri(x / 4), x.polygamma(2), (x + 1).mvlgamma(3), torch.special.xlog1py(x, x[0])",
        "torch.special.zeta(2.5, x), torch.special.expit(x), torch.special.gammaln(x.half())",
        x=between(0.2, 3, 3, 4),
    ),
    *cases(
        "x.lgamma(), x.digamma(), x.erfinv(), torch.special.ndtri(x), torch.special.entr(x)",
        "torch.special.erfcx(x), torch.special.log_ndtr(x), torch.special.i0e(x), torch.special.i1e(x)",
        "x.isposinf(), x.isneginf(), x.isreal(), x.heaviside(x.flip(0)), x.fmin(x.flip(0))",
        x=EDGES,
        grad=False,
    ),
    *cases("x.sinc()", x=exactly([0, 0.2, -1, 2.5])),
    *cases("x.lgamma(), x.i0(), x.sinc(), x.fmax(x * 0.5), x.isposinf(), x.positive()", x=of("int32", 5)),
]

ERRORS = cases(
    "x.polygamma(-1)",
    "x.mvlgamma(0)",
    "x.cfloat().lgamma()",
    "x.cfloat().fmax(x)",
    "x.heaviside(x.long())",
    "x.long().erfinv_()",
    x=(3,),
)


@placements(CASES, VARIANTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


def both_signs(values):
    return np.concatenate([-values, values])


NEGATIVE = -np.arange(0.31, 30, 1.0)
# Each range avoids the function's zeros, except those of lgamma at 1 and 2, which are exact.
RANGES = {
    "erfinv": both_signs(np.concatenate([np.geomspace(1e-30, 0.5, 200), 1 - np.geomspace(1e-7, 0.5, 200)])),
    "ndtri": np.concatenate([np.geomspace(1e-35, 0.49, 300), 1 - np.geomspace(1e-7, 0.49, 100)]),
    "erfcx": np.concatenate([np.linspace(-3, 8, 300), np.geomspace(8, 1e30, 100)]),
    "log_ndtr": np.concatenate([np.linspace(-6, 4, 300), -np.geomspace(6, 1e15, 100)]),
    "gammaln": np.concatenate([np.geomspace(1e-30, 1e30, 200), np.linspace(0.01, 14, 400), NEGATIVE[3:]]),
    "digamma": np.concatenate([np.geomspace(1e-30, 1, 100), np.geomspace(2.5, 1e30, 200), NEGATIVE]),
    "i0": both_signs(np.linspace(0, 88, 300)),
    "i1e": both_signs(np.concatenate([np.linspace(0.01, 25, 300), np.geomspace(1e-20, 1e30, 100)])),
}


def worst_relative_error(name, points):
    got = getattr(wgpu_tensor.special, name)(wgpu_tensor.tensor(points)).numpy()
    want = getattr(torch.special, name)(torch.tensor(points).double()).numpy()
    return np.max(np.abs(got - want) / np.abs(want))


@pytest.mark.parametrize("name", RANGES)
def test_float32_is_accurate_over_the_whole_range(name, device):
    assert worst_relative_error(name, RANGES[name].astype(np.float32)) < 3e-6


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("name", RANGES)
def test_float64_is_accurate_over_the_whole_range(name, device):
    assert worst_relative_error(name, RANGES[name]) < 1e-12
