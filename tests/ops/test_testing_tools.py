"""`testing` and `autograd.gradcheck` give PyTorch's verdicts."""

import pytest
import torch
from support.oracle import DTYPES, Case

import wgpu_tensor

COMPARISONS = [
    "x, x + 1e-6",
    "x, x + 1e-3",
    "x, x + 1e-3, rtol=0, atol=2e-3",
    "x, x, rtol=0",
    "x.half(), (x * 1.0005).half()",
    "x.bfloat16(), (x * 1.1).bfloat16()",
    "x, x.half()",
    "x, x.half(), check_dtype=False",
    "x, x[0]",
    "x, x.T.contiguous().T, check_stride=True",
    "x * nan, x * nan",
    "x * nan, x * nan, equal_nan=True",
    "x * inf, x * inf",
    "x * 1j, x * 1.1j",
    "x > 0, x > 0.5",
    "x.long() + 2**60, x.long() + 2**60 + 1",
    "x.long() + 2**60, x.long() + 2**60 + 1, equal_nan=True",
    "{'a': [x, None, 1.0]}, {'a': (x, None, 1)}",
    "{'a': x}, {'b': x}",
    "[x, x], [x]",
    "1.0, 1.000001",
    "x.numpy(), x.numpy()",
    "x.numpy(), x",
    "x[0, 0], 1.0",
    "'a', 'a'",
    "torch.nn.Parameter(x), x",
]


def verdict(code, lib):
    case = Case(code, x=(3, 4))
    try:
        return case.evaluate(lib, **case.tensors(lib))
    except (AssertionError, TypeError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize(
    ("arguments", "device"),
    [*((each, "cpu") for each in COMPARISONS), *((each, "webgpu") for each in COMPARISONS[:2])],
    indirect=["device"],
)
def test_assert_close_agrees_with_torch(arguments, device):
    code = f"torch.testing.assert_close({arguments})"
    assert verdict(code, wgpu_tensor) == verdict(code, torch)


def test_a_mismatch_says_where_it_is():
    x = wgpu_tensor.tensor([1.0, 2.0], device="cpu")
    with pytest.raises(AssertionError, match=r"^Oh: At \['a'\]: 2 of 2 .* index \(1,\), is 2.0 where 4.0"):
        wgpu_tensor.testing.assert_close({"a": x}, {"a": x * 2}, msg="Oh: {}".format)


@pytest.mark.parametrize("name", DTYPES)
def test_make_tensor_keeps_to_its_range(name):
    dtype = getattr(wgpu_tensor, name)
    made = wgpu_tensor.testing.make_tensor(
        40, 5, dtype=dtype, device="cpu", low=0, high=4, exclude_zero=True, noncontiguous=True
    )
    assert (made.shape, made.dtype, made.is_contiguous()) == ((40, 5), dtype, False)
    values = made.real.float()
    assert 0 < values.min() <= 1
    assert values.max() == 1 if name == "bool" else 3 <= values.max() <= 4


def cube(lib, slope=3.0, keeps_graph=True):
    class Cube(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, g):
            (x,) = ctx.saved_tensors
            return g * slope * (x if keeps_graph else x.detach()) ** 2

    return Cube.apply


def point(lib, factor=1.0):
    return (lib.tensor([0.5, -1.0, 2.0], dtype=lib.float64, device="cpu") * factor).requires_grad_()


@pytest.mark.parametrize("lib", [wgpu_tensor, torch], ids=["ours", "torch"])
def test_gradcheck_tells_right_from_wrong(lib):
    gradcheck, gradgradcheck, x = lib.autograd.gradcheck, lib.autograd.gradgradcheck, point(lib)
    assert gradcheck(cube(lib), x)
    assert gradgradcheck(cube(lib), x)
    assert not gradcheck(cube(lib, slope=2.9), x, raise_exception=False)
    assert gradcheck(cube(lib, keeps_graph=False), x)
    assert not gradgradcheck(cube(lib, keeps_graph=False), x, raise_exception=False)
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        gradcheck(lambda x: x * x.detach(), x)
    mixed = x, point(lib, 1 + 2j), 2
    forward = lib is wgpu_tensor  # PyTorch takes seconds to load its forward rules
    assert gradcheck(lambda x, z, n: ((x * z.conj()).exp(), z.abs() * n), mixed, check_forward_ad=forward)
    assert x.tolist() == [0.5, -1.0, 2.0]


def test_gradcheck_warns_of_single_precision_and_works_with_a_longer_step(gpu):
    x = wgpu_tensor.tensor([0.5, -1.0], requires_grad=True)
    with pytest.warns(UserWarning, match="double precision"):
        assert wgpu_tensor.autograd.gradcheck(cube(wgpu_tensor), x, eps=1e-2, atol=1e-3)
