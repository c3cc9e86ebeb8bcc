import inspect
import pickle

import pytest
import torch
from support.op_tables import placements
from support.oracle import cases, each_case

import wgpu_tensor

CASES = cases(
    "y = torch.zeros(2, 6); torch.mul(x, 2, out=y[:, ::2]), y, torch.add(x, x, out=x), x",
    "torch.max(x, 1, out=(torch.empty(0), torch.empty(0, dtype=torch.long))).indices",
    x=(2, 3),
    grad=False,
    layouts=["contiguous", "offset"],
)

VARIANTS = cases(
    "y = torch.empty(0); torch.matmul(x, x.T, out=y) is y, y, torch.exp(x, out=None)",
    "torch.arange(3, out=torch.empty(3)), torch.gt(x, 0, out=torch.empty(2, 3))",
    "torch.fft.rfft(x, out=torch.empty(0, dtype=torch.cfloat)), torch.linalg.norm(x, axis=1)",
    "x.sum(axis=1, keepdims=True), x.argmax(axis=0), torch.cat([x, x], axis=1), torch.mean(x, axis=(0, 1))",
    "x.type(), x.long().type(), x.type(torch.LongTensor), x.type('torch.HalfTensor'), x.type(torch.int8)",
    "isinstance(x, torch.FloatTensor), isinstance(x, torch.LongTensor), torch.LongTensor([[1, 2]])",
    "x.new([1, 2]), x.long().new(2, 5).zero_(), x.new(x.shape).shape, x.new()",
    "x.is_signed(), x.is_same_size(x.T), x[0, 0].is_nonzero(), x.is_conj(), x.get_device(), x.is_pinned()",
    x=(2, 3),
    grad=False,
)

ERRORS = cases(
    "torch.exp(x, out=x.long())",
    "torch.exp(x.requires_grad_(), out=torch.empty(2, 3))",
    "torch.exp(x, out=[x])",
    "torch.sort(x, out=x)",
    "x.exp(out=x)",
    "x.sum(dim=0, axis=1)",
    "x.type('torch.FloatyTensor')",
    "torch.set_default_dtype(torch.int32)",
    "torch.set_num_threads(0)",
    x=(2, 3),
)


@placements(CASES, VARIANTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


def test_resizing_out_warns_at_the_callers_line(device):
    out = wgpu_tensor.empty(5)
    with pytest.warns(UserWarning, match="resized") as caught:
        wgpu_tensor.ones(2, out=out)
    assert caught[0].filename == __file__
    assert out.tolist() == [1, 1]


@pytest.mark.parametrize("path", ["", "fft", "linalg", "special"])
def test_exported_functions_are_pytorchs_and_survive_pickle(path):
    ours, theirs = (getattr(lib, path) if path else lib for lib in (wgpu_tensor, torch))
    for name in ours.__all__:
        if inspect.isfunction(function := getattr(ours, name)):
            assert hasattr(theirs, name), name
            assert pickle.loads(pickle.dumps(function)) is function, name


def test_signatures_stay_visible():
    assert list(inspect.signature(wgpu_tensor.cumprod).parameters) == ["input", "dim", "dtype"]
    assert list(inspect.signature(wgpu_tensor.Tensor.cumprod).parameters) == ["input", "dim", "dtype"]


def test_a_missing_name_says_why():
    with pytest.raises(AttributeError, match=r"'wgpu_tensor' has no attribute 'nested'.*Only dense"):
        wgpu_tensor.nested  # noqa: B018
    with pytest.raises(AttributeError, match=r"'Tensor' object has no attribute 'to_sparse_bsr'.*Only dense"):
        wgpu_tensor.ones(1).to_sparse_bsr  # noqa: B018


def test_settings_are_remembered_and_checked():
    wgpu_tensor.set_float32_matmul_precision("high")
    assert wgpu_tensor.get_float32_matmul_precision() == "high"
    wgpu_tensor.set_float32_matmul_precision("highest")
    with pytest.raises(ValueError, match="medium"):
        wgpu_tensor.set_float32_matmul_precision("low")
    with pytest.raises(TypeError, match="floating point"):
        wgpu_tensor.set_default_dtype(wgpu_tensor.int64)
