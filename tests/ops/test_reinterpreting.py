"""`view(dtype)`."""

import itertools

import numpy as np
import pytest
import torch
from support.oracle import DTYPES, Counted, cases, each_case, like_torch, resident

import wgpu_tensor

NUMBERS = DTYPES[1:]
EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.int16)


def views_of_bytes(lib, source, target):
    noise = np.random.default_rng(0).integers(0, 256, (3, 48), np.uint8)
    typed = lib.tensor(noise).clone().view(getattr(lib, source))
    third = typed.shape[1] // 3
    results = [each.view(getattr(lib, target)) for each in (typed, typed[1:, third:], typed[:0])]
    return [(tuple(each.shape), str(each.dtype), each.view(lib.uint8).tolist()) for each in results]


# On the GPU, where each pair costs shaders, every dtype is a source once and a target once.
PAIRS = [(*pair, "cpu") for pair in itertools.permutations(NUMBERS, 2)]
PAIRS += [(source, NUMBERS[at - 4], "webgpu") for at, source in enumerate(NUMBERS)]


@pytest.mark.parametrize(("source", "target", "device"), PAIRS, indirect=["device"])
def test_every_pair_of_dtypes_keeps_every_bit(source, target, device):
    assert views_of_bytes(wgpu_tensor, source, target) == views_of_bytes(torch, source, target)


@pytest.mark.parametrize("half", [wgpu_tensor.float16, wgpu_tensor.bfloat16], ids=str)
def test_nan_payloads_survive_on_the_gpu_with_no_read_back(half, gpu):
    bits = resident(wgpu_tensor.tensor(EVERY_HALF))
    with Counted() as counted:
        again = bits[1:].view(half).view(wgpu_tensor.int16)
    assert counted.bytes_downloaded == 0
    np.testing.assert_array_equal(again.numpy(), EVERY_HALF[1:])


@like_torch
def test_values_strides_and_transforms(lib):
    x = lib.tensor([[1.5, -2.0, 0.1], [3.0, -0.0, 7.0]], requires_grad=True) * 1
    flags = (x > 1).view(lib.uint8)
    return [
        x.t().view(lib.int32),
        x[0, 0].view(dtype=lib.int32),
        (x.view(lib.int32) & 0x7FFFFFFF).view(lib.float32),
        lib.complex(x, -x)[1, 2].view(lib.int64),
        flags,
        flags.view(lib.bool),
        lib.vmap(lambda row: row.view(lib.int16))(x.detach()),
    ]


def test_a_replay_sees_new_bits(gpu):
    bits_of = wgpu_tensor.compile(lambda x: x.view(wgpu_tensor.int32) >> 23)
    assert [bits_of(wgpu_tensor.tensor([2.0**n])).item() for n in range(5)] == list(range(127, 132))


def test_a_write_is_refused_rather_than_lost(gpu):
    with pytest.raises(NotImplementedError, match="read-only"):
        wgpu_tensor.ones(2).view(wgpu_tensor.int32).zero_()


@each_case(
    cases("x[0, 0].view(torch.int16)", "x.t().view(torch.int16)", "x.view(torch.int64)", x=(2, 3))
    + cases("x[1:3].view(torch.int64)", x=(4,))
)
def test_bytes_that_make_no_whole_elements_are_refused(case, device):
    case.check_error()
