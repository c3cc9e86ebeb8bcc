import itertools

import numpy as np
import pytest
import torch
from support.oracle import DTYPES, FLOATS, INTEGERS, REALS, Case, cases, each_case, exactly, of

import wgpu_tensor

BIG = [2**31 - 1, 2**32, -(2**31) - 5, 2**53 + 1, -(2**63), 2**63 - 1, -1]
HALFWAY = [
    1 + 2**-11,
    1 + 3 * 2**-11,
    1 + 2**-8,
    1 + 3 * 2**-8,
    65519.0,
    65520.0,
    3e-6,
    1e38,
    -np.inf,
    np.nan,
]
EVERY_DTYPE = "(" + ", ".join(f"torch.{name}" for name in DTYPES) + ")"

CASES = [
    *(
        Case(f"[x.to(to) for to in {EVERY_DTYPE}]", x=of(name, 11, low=0, high=99), grad=False)
        for name in REALS
    ),
    Case(f"[x.to(to) for to in {EVERY_DTYPE}]", x=of("bool", 11)),
    *(Case("x + y, x * y, x == y, x + 1", x=of(name, 3, 5), y=of(name, 5), grad=False) for name in DTYPES),
    *(Case("x * 50 + 100, -x, (x * 100) // 3, (x - 5) > 0", x=of(name, 13)) for name in INTEGERS),
    *(Case("(x * 3.1).float(), x.exp() / y, x.sigmoid()", x=of(name, 9), y=of(name, 9)) for name in FLOATS),
    *cases(
        "x + 1, x - 2**40, x * -1001, x * x, -x, x.abs()",
        "x // 1000003, x % 1000003, x // -(2**35), x >> 33, x << 7",
        "x > 2**31, x == 2**53, x.maximum(x.flip(0)), x.clamp(-(2**33), 2**33)",
        "x.float(), x.int(), x.short(), x.to(torch.uint8), x.bool()",
        "x.sum(), x.max(), x.min(), x.argmax(), x.cumsum(0), x.tolist()",
        x=exactly(BIG, "int64"),
    ),
    Case("x.long(), (x / 2**30).int()", x=exactly([-2.7, 2.7, 3e9, -1e15, 2.0**40])),
    Case("x.half().float().tolist(), x.bfloat16().float().tolist()", x=exactly(HALFWAY), grad=False),
    # Fused, the intermediate must still be rounded to its own dtype.
    Case("((x + 2048) - 2048).tolist()", x=exactly([0.5, 1.0, 1.5, 3.0], "float16"), grad=False),
    Case("((x + 256) - 256).tolist()", x=exactly([0.5, 1.0, 1.5, 3.0], "bfloat16"), grad=False),
    Case(
        "x.float(), x.half(), x.bfloat16(), x.long(), x.int(), x.short(), x.char(), x.bool()", x=of("int8", 5)
    ),
    Case("x.type(torch.int8), x.type_as(y), x.to(y), x.to(dtype=torch.bool)", x=(4,), y=of("float16", 1)),
    Case("x + y, x / n, n / 2, n * 0.5, n + True", x=of("float16", 3), y=(3,), n=of("int32", 3, low=1)),
    Case(
        "x / y, x - 2j, x.abs(), x.exp(), x.conj() * y, x.real, x.imag",
        x=of("complex64", 5),
        y=(5,),
        strides=False,
    ),
    Case("torch.complex(x, y), torch.complex(x, y).angle()", x=(5,), y=(5,)),
    Case("x * y, x / y, x.sum(), x.mean()", x=of("complex64", 2, 3), y=of("complex64", 3)),
]


@each_case(CASES)
def test_matches_torch(case, device):
    case.check()


def made(lib, *operands):
    """Numbers as they are, and a tensor for each (shape, dtype)."""
    return [
        lib.ones(each[0], dtype=getattr(lib, each[1])) if type(each) is tuple else each for each in operands
    ]


def test_promotion_among_tensors_scalar_tensors_and_numbers(device):
    tensors = list(itertools.product([(2,), ()], DTYPES))
    for pair in itertools.product(tensors, [*tensors, True, 2, 2.0, 2j]):
        common = torch.result_type(*made(torch, *pair))
        # Half-precision complex is not one of our dtypes, so the next wider one stands in.
        want = str(common).replace("complex32", "complex64")
        a, b = made(wgpu_tensor, *pair)
        results = a * b, b + a, wgpu_tensor.where(wgpu_tensor.tensor(True), a, b)
        assert [str(each.dtype) for each in results] == [want] * 3, pair
        assert str(wgpu_tensor.result_type(a, b)) == want, pair
        is_inexact = common.is_floating_point or common.is_complex
        assert str((a / b).dtype) == (want if is_inexact else "torch.float32"), pair


def test_promote_types_and_can_cast():
    for names in itertools.product([*DTYPES, "float64"], repeat=2):
        ours, theirs = ([getattr(lib, name) for name in names] for lib in (wgpu_tensor, torch))
        assert str(wgpu_tensor.promote_types(*ours)) == str(torch.promote_types(*theirs))
        assert wgpu_tensor.can_cast(*ours) == torch.can_cast(*theirs)


@pytest.mark.parametrize("name", [*REALS, "float64"])
def test_finfo_and_iinfo(name):
    info = "iinfo" if name in INTEGERS else "finfo"
    ours, theirs = (getattr(lib, info)(getattr(lib, name)) for lib in (wgpu_tensor, torch))
    for field in ("bits", "min", "max", *(() if name in INTEGERS else ("eps", "tiny"))):
        assert getattr(ours, field) == getattr(theirs, field), field


@pytest.mark.parametrize("name", DTYPES)
def test_dtypes_keep_their_true_size_on_the_gpu(name, gpu):
    webgpu = wgpu_tensor.webgpu
    webgpu.synchronize()
    before = webgpu.memory_allocated()
    tensor = wgpu_tensor.arange(1 << 16, dtype=wgpu_tensor.int32).to(getattr(wgpu_tensor, name))
    webgpu.synchronize()
    assert webgpu.memory_allocated() - before == tensor.numel() * getattr(torch, name).itemsize
