import numpy as np
import pytest
import torch
from support.op_tables import placements
from support.oracle import INF, NAN, between, cases, each_case, exactly, of

import wgpu_tensor

BIG = [0, 1, -12, 18, 2**62, -(3**39), 7540113804746346429, 4660046610375530309]  # ends in Fibonacci numbers
CASES = [
    *cases("x.gcd(x[:, None]), x[:4].lcm(x[:4, None])", x=exactly(BIG, "int64"), layouts=["contiguous"]),
    *cases("x.gcd(x[0])", x=of("int32", 3, 4, low=-(2**31), high=2**31)),
]

COMPLEX = "acos asin atan acosh asinh atanh log2 log10 log1p exp2 expm1"
ALIASES = "arccos arcsin arctan arcsinh arctanh fix deg2rad rad2deg conj_physical"
VARIANTS = [
    *cases(*(f"z.{name}()" for name in COMPLEX.split()), "z.logaddexp(z[0] * 50)", z=of("complex64", 3, 4)),
    *cases("x.frexp(), x.ldexp(torch.tensor([3, 2, 0, 1])), x.__rdiv__(2), x.nextafter(x[0])", x=(3, 4)),
    *cases("x.float_power(2.5), torch.float_power(2, x), x.double().float_power_(x)", x=between(1, 2, 3, 4)),
    *cases("x.lcm(x[0]), x.gcd(x.to(torch.uint8))", x=of("int8", 3, 4)),
    *cases(
        *(f"x.{name}_()" for name in ALIASES.split()),
        "x.polygamma_(1)",
        "x.igammac_(x[0].clone()).less_(0.4)",
        x=between(0.2, 0.9, 3, 4),
        writes=True,
        grad=False,
    ),
]

ERRORS = cases(
    "x.gcd(x)",
    "x.long().frexp()",
    "x.long().nextafter(x.long())",
    "x.long().igamma(x.long())",
    "torch.special.bessel_j0(x.cfloat())",
    "torch.special.zeta(x.cfloat(), 2)",
    "x.cpu().float_power_(2)",
    # Some dtypes are a RuntimeError, and others a NotImplementedError.
    *(f"z = x.cfloat(); z.{call}" for call in ("fmin(z)", "heaviside(z)", "isposinf()", "minimum(z)")),
    *(f"x.cfloat().{call}" for call in ("argmax()", "max(0)", "amax()", "topk(1)", "median()", "cummax(0)")),
    *(f"x.bool().{call}" for call in ("positive()", "relu()", "argmin()", "exponential_()", "histc()")),
    *(f"torch.linalg.{name}(x.diag().half())" for name in ("det", "slogdet", "inv", "svd", "cholesky")),
    *(f"torch.linalg.{name}(x.diag().long())" for name in ("det", "eigh", "lu", "qr")),
    "torch.isin(x.bool(), x.bool())",
    "torch.hann_window(4, dtype=torch.int64)",
    "F.dropout(x.long())",
    "F.normalize(x.long(), dim=0)",
    "F.mse_loss(x.bool(), x.bool())",
    "F.max_pool1d(x[None].bool(), 2)",
    x=(3,),
)


@placements(CASES, VARIANTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


EDGES = [0, 1e-45, 1e-40, 2**-133, 2**-24, 2**-14, 0.75, 1, 2, 65504, 3.3895e38, 3.4028234e38, INF, NAN]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("code", ["[x.nextafter(x[:, None])]", "x.frexp()"])
def test_results_are_exact_for_subnormals_and_extremes(code, dtype, device):
    (case,) = cases(code, x=exactly([*EDGES, *(-each for each in EDGES)], dtype), grad=False)
    for got, want in zip(*(case.run(lib)["result"] for lib in (wgpu_tensor, torch)), strict=True):
        np.testing.assert_array_equal(got.values, want.values)


def test_ldexp_undoes_frexp_where_the_power_alone_overflows(device):
    x = wgpu_tensor.tensor([3.4e38, -2e-38, 0, 0.3])
    assert wgpu_tensor.ldexp(*x.frexp()).tolist() == x.tolist()
    far = wgpu_tensor.tensor([2.0**-120, 0]).ldexp(wgpu_tensor.tensor([245, 1000]))
    assert far.tolist() == [2.0**125, 0]


@pytest.mark.filterwarnings("ignore:WebGPU has no")
def test_float_power_of_a_gpu_tensor_is_in_double_precision(gpu):
    assert wgpu_tensor.tensor([3.0]).float_power(30).tolist() == [3**30]
