import numpy as np
import pytest
import torch
from support.oracle import DTYPES, INF, NAN, Counted, exactly, like_torch, of, resident

import wgpu_tensor

OPERANDS = [
    *(of(name, 2, 13) for name in DTYPES),
    *(
        of("float32", *shape)
        for shape in [(), (0,), (2, 0), (2, 3, 4), (1001,), (40, 50), (3, 500), (11, 2, 70)]
    ),
    of("int64", 0),
    of("complex64"),
    exactly([0.0, -0.0]),
    exactly([1.0, -20.0, NAN]),
    exactly([0.5, INF, -INF, NAN]),
    exactly([1.0, 2000.0]),
    exactly([1e-5, 2e-5]),
    exactly([1e9, 0.0]),
    exactly([2**62, -1], "int64"),
    exactly([1 + 0j, -2.5j], "complex64"),
]
OPTIONS = [
    {},
    {"profile": "short"},
    {"profile": "full"},
    {"sci_mode": True},
    {"sci_mode": False},
    {"precision": 7, "linewidth": 40, "threshold": 5, "edgeitems": 1},
]


@pytest.fixture(autouse=True)
def default_options_afterwards():
    yield
    for lib in (torch, wgpu_tensor):
        lib.set_printoptions(profile="default")


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("operand", OPERANDS, ids=str)
def test_text_is_torchs(operand, options):
    texts = []
    for lib in (wgpu_tensor, torch):
        lib.set_printoptions(**options)
        texts.append(repr(lib.tensor(operand.draw(0), dtype=getattr(lib, operand.dtype), device="cpu")))
    assert texts[0] == texts[1]


@pytest.mark.parametrize("length", range(1, 10))
def test_suffixes_wrap_where_torchs_do(length):
    ours, theirs = (
        lib.full((length,), 0.25, dtype=lib.float16, device="cpu", requires_grad=True)
        for lib in (wgpu_tensor, torch)
    )
    assert (str(ours), str(ours * 2), str(ours + 1)) == (str(theirs), str(theirs * 2), str(theirs + 1))


def test_a_gpu_tensor_names_its_device(gpu):
    x = wgpu_tensor.tensor([1.5, 2], dtype=wgpu_tensor.bfloat16)
    assert repr(x * 2) == f"tensor([3., 4.], device='{gpu.device}', dtype=torch.bfloat16)"
    assert repr(wgpu_tensor.ones(0, 2)) == f"tensor([], device='{gpu.device}', size=(0, 2))"


def test_a_summary_reads_back_only_what_it_shows(gpu):
    values = np.arange(300 * 400, dtype=np.int32).reshape(300, 400)
    x = resident(wgpu_tensor.tensor(values)).t()
    with Counted() as counted:
        text = repr(x)
    assert text.partition("]]")[0] == repr(torch.tensor(values).t()).partition("]]")[0]
    assert (counted.bytes_downloaded, counted.read_backs) == (6 * 6 * 4, 1)


@like_torch
def test_format_strings_and_small_reprs(torch):
    numbers = f"{torch.tensor(2.5):.2f} {torch.tensor(7):03d} {torch.tensor(0.5)}"
    return numbers, repr(torch.ones(2, 3).shape), repr(torch.int8)
