"""The rows of the table that are more than a name, forward and backward, and which kernels layers reach."""

import pytest
import torch
import torch.nn.functional as F
from support.bridged import assert_like_eager, compiled, cost_of

import wgpu_tensor


def floats(*shape):
    return torch.randn(
        shape, generator=torch.Generator().manual_seed(len(shape) + sum(shape))
    ).requires_grad_()


def norms(x, weight, bias, mean, var):
    return (
        F.batch_norm(x, mean.clone(), var.clone(), weight, bias),
        F.batch_norm(x, mean, var, weight, bias, training=True),
        F.instance_norm(x),
        F.group_norm(x, 2, weight, bias),
        F.layer_norm(x, (4,), weight, bias),
        F.rms_norm(x, (4,), weight),
    )


def pools(x):
    return (
        F.max_pool2d(x, 3, 2, 1),
        F.max_pool2d(x, 2, return_indices=True),
        F.avg_pool2d(x, 2, ceil_mode=True),
        F.adaptive_avg_pool2d(x, (2, 3)),
        F.adaptive_max_pool2d(x, (3, 2)),
    )


def resizing(x, grid):
    return (
        F.interpolate(x, scale_factor=2.0),
        F.interpolate(x, (3, 4), mode="bilinear", antialias=True),
        F.grid_sample(x, grid, align_corners=False),
        F.pad(x, (1, 2, 0, 1), "replicate"),
    )


def convolutions(x, weight, bias):
    return F.conv2d(x, weight, bias, 2, 1, groups=2), F.conv_transpose1d(x[0], weight[..., 0], None, 2, 1, 1)


def attention(query, key, value, mask):
    return (
        F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True),
        F.scaled_dot_product_attention(query[:, :2], key, value, mask, scale=0.3),
    )


def indexing(x, rows):
    written = x.clone()
    written[:, rows[:2]] = x[:, :2] * 2
    return x[:, rows], x[rows, :, rows], x[:, rows[:, None], rows], written, F.elu(x, 0.5), F.selu(x)


def transforms(x):
    spectrum = torch.fft.rfft(x, norm="ortho")
    return spectrum.abs(), torch.fft.irfft(spectrum, 6), torch.fft.ifft(spectrum * 2j).real * 1


CASES = {
    norms: [floats(2, 4, 3, 4), floats(4), floats(4) * 2, torch.zeros(4), torch.ones(4)],
    pools: [floats(1, 2, 5, 7)],
    resizing: [floats(1, 2, 5, 7), floats(1, 3, 3, 2)],
    convolutions: [floats(2, 4, 4, 5), floats(4, 2, 3, 3), floats(4)],
    attention: [floats(2, 4, 5, 8), floats(2, 2, 70, 8), floats(2, 2, 70, 8) + 1, floats(5, 70) > 0],
    indexing: [floats(3, 3, 3), torch.tensor([2, 0, 2])],
    transforms: [floats(2, 6)],
}


def check(function, device):
    inputs = [each.detach().requires_grad_(each.requires_grad) for each in CASES[function]]
    assert_like_eager(function, *inputs, device=device, calls=1 if device == "cpu" else 3)


@pytest.mark.parametrize("function", CASES)
def test_values_and_gradients(function):
    check(function, "cpu")


@pytest.mark.long
@pytest.mark.parametrize("function", CASES)
def test_values_and_gradients_on_the_gpu(function):
    check(function, "webgpu")


FUSED = {
    "attention": (lambda F, x, w: F.scaled_dot_product_attention(x, x, x, is_causal=True)),
    "layer_norm": (lambda F, x, w: F.layer_norm(x, (8,))),
    "rms_norm": (lambda F, x, w: F.rms_norm(x, (8,), eps=1e-6)),
    "group_norm": (lambda F, x, w: F.group_norm(x, 2)),
    "softmax": (lambda F, x, w: F.softmax(x, -1)),
    "convolution": (lambda F, x, w: F.silu(F.conv2d(x, w))),
}


@pytest.mark.parametrize("name", FUSED)
def test_a_layer_takes_no_more_dispatches_than_our_own(name, gpu):
    layer, inputs = FUSED[name], [torch.randn(1, 4, 6, 8), torch.randn(2, 4, 3, 3)]
    own = [wgpu_tensor.tensor(each.numpy()) for each in inputs]
    expected = cost_of(lambda: layer(wgpu_tensor.nn.functional, *own).numpy())["dispatches"]
    runner = compiled(lambda *inputs: layer(F, *inputs))
    assert (
        cost_of(lambda: torch.testing.assert_close(runner(*inputs), layer(F, *inputs)))["dispatches"]
        == expected
        == 1
    )


def test_later_calls_replay_without_the_interpreter(monkeypatch):
    runner = compiled(lambda x: x * 2)
    for _ in range(2):
        runner(torch.randn(3))
    monkeypatch.delattr("wgpu_tensor.bridge._interpreter.Interpreter.run")
    assert runner(torch.ones(3)).tolist() == [2, 2, 2]
