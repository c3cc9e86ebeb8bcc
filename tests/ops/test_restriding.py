"""`as_strided`, `resize_`, and tensors from buffers."""

import array

import numpy as np
import pytest
from support.op_tables import placements
from support.oracle import cases, each_case, like_torch

import wgpu_tensor

DENSE = ["contiguous", "transposed"]
WITH_GRADIENTS = [
    *cases(
        "x.as_strided((3, 3), (1, 2)), torch.as_strided(x, (2, 2, 2), (0, 4, 1), 3)",
        "x[1, 1].as_strided((2,), (0,)), x[1:, 1:].as_strided((2,), (1,)), x.as_strided((0,), (1,))",
        x=(3, 4),
        layouts=DENSE,
    ),
    *cases("x.as_strided((3,), (5,)).mul_(2)", x=(3, 4), layouts=DENSE, writes=True),
]
CASES = [
    *cases(
        "x.as_strided((2, 3), (1, 2), 1).add_(1), x.as_strided_((2,), (3,))",
        "x[1:, 1:].as_strided((2, 4), (1, 1)), x.as_strided_scatter(x[:2, :2] * 2, (2, 2), (1, 4), 1)",
        "x.resize_(2, 5), x.resize_as_(x[0]), x.resize_((3, 4))",
        "row = x[0]; x.resize_(4, 8)[3].fill_(1); x.view(-1)[12:].zero_(); x.add_(1); x, row",
        "y = x.new_zeros(1).set_(x[1]); y.zero_(); y.is_set_to(x[1]), y.is_set_to(x[0]), y.set_()",
        x=(3, 4),
        layouts=DENSE,
        grad=False,
        writes=True,
    ),
    *cases(
        "y = torch.empty_strided((2, 3), (1, 4), requires_grad=True); y.stride(), y.is_leaf, y.requires_grad",
        "y = torch.ones(1).long().new_empty_strided((2, 3), (1, 2)); y.fill_(2)",
        "torch.empty(0).resize_(1, 2, 3, 4, memory_format=torch.channels_last).zero_()",
    ),
]
ERRORS = cases(
    "x.as_strided((4, 4), (4, 1))",
    "x.as_strided((2,), (-1,), 5)",
    "x.as_strided((2, 2), (1,))",
    "x.as_strided((2,), (1,), -1)",
    "x.requires_grad_().resize_(5)",
    "x.resize_(-1)",
    "x.set_(x.long())",
    "torch.frombuffer(bytearray(6), dtype=torch.int32)",
    "torch.frombuffer(bytearray(), dtype=torch.int32)",
    "torch.asarray(x, dtype=torch.int32, copy=False)",
    x=(3, 4),
)


@placements(CASES, WITH_GRADIENTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


def test_gradients_match_finite_differences():
    # PyTorch's own does not for the scatter: it drops the part outside the scattered region.
    def restrided(x):
        return x[1:, 1:].as_strided((2, 2), (1, 1)), x.as_strided_scatter(x[:2, :2] * 2, (2, 2), (1, 4), 1)

    x = wgpu_tensor.ones(3, 4, dtype=wgpu_tensor.float64, device="cpu", requires_grad=True)
    assert wgpu_tensor.autograd.gradcheck(restrided, x)


def test_a_derivative_across_gaps_is_refused(device):
    with_gaps = wgpu_tensor.ones(4, 4)[:, :2].detach().requires_grad_()
    with pytest.raises(NotImplementedError, match="gaps"):
        with_gaps.as_strided((3,), (1,))
    with pytest.raises(NotImplementedError, match="own elements"):
        wgpu_tensor.ones(4, 4, requires_grad=True)[:, :2].as_strided((3,), (1,))


@like_torch
def test_tensors_from_buffers_and_arrays(lib):
    x = lib.ones(2)
    assert lib.asarray(x) is x
    assert lib.asarray(x, copy=True).data_ptr() != x.data_ptr()
    return [
        lib.frombuffer(bytearray(range(16)), dtype=lib.int16, count=3, offset=4),
        lib.frombuffer(bytearray(range(60, 68)), dtype=lib.bfloat16),
        lib.asarray(array.array("f", [1.5, 2])),
        lib.asarray(bytearray(b"ab"), dtype=lib.uint8),
        lib.asarray([[1, 2]], dtype=lib.float32, requires_grad=True),
    ]


@like_torch
def test_wide_unsigned_arrays_keep_their_values(lib):
    arrays = [np.array([0, 2**bits - 1], f"uint{size}") for bits, size in ((16, 16), (32, 32), (63, 64))]
    return [(lib.tensor(each, dtype=lib.int64), lib.from_numpy(each).long()) for each in arrays]
