"""Runs the same code on wgpu_tensor and on PyTorch."""

import numpy as np
import torch

import wgpu_tensor


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def host(tensor):
    tensor = tensor.detach().cpu()
    return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy(force=True).copy()


def is_tensor(value):
    return isinstance(value, torch.Tensor | wgpu_tensor.Tensor)


def assert_same(got, want, rtol=1e-5, atol=1e-6, where="result"):
    """Compares nested containers of tensors, from either library, and plain values."""
    if is_tensor(want):
        assert is_tensor(got), where
        assert (tuple(got.shape), str(got.dtype)) == (tuple(want.shape), str(want.dtype)), where
        np.testing.assert_allclose(host(got), host(want), rtol=rtol, atol=atol, err_msg=where)
    elif isinstance(want, dict):
        assert got.keys() == want.keys(), where
        for key in want:
            assert_same(got[key], want[key], rtol, atol, f"{where}[{key!r}]")
    elif isinstance(want, list | tuple):
        assert (type(got).__name__, len(got)) == (type(want).__name__, len(want)), where
        for position, pair in enumerate(zip(got, want, strict=True)):
            assert_same(*pair, rtol, atol, f"{where}[{position}]")
    elif isinstance(want, float):
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=where)
    else:
        assert got == want, where


def assert_matches_torch(program, **tolerances):
    assert_same(program(wgpu_tensor), program(torch), **tolerances)


def small_model(lib, dropout=0.0):
    nn = lib.nn
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, 2))
    with lib.no_grad():
        for seed, param in enumerate(model.parameters()):
            param.copy_(lib.tensor(noise(seed, *param.shape) / 2))
    return model


def batch(lib, seed):
    return lib.tensor(noise(100 + seed, 6, 4)), lib.tensor(noise(200 + seed, 6, 2))


def train_step(model, optimizer, x, y):
    optimizer.zero_grad()
    loss = (model(x) - y).square().mean()
    loss.backward()
    optimizer.step()
    return loss.detach()


def work_of(action):
    """How far each of the device's counters moves during `action`."""
    wgpu_tensor.webgpu.synchronize()
    before = wgpu_tensor.webgpu.stats()
    action()
    return {name: count - before[name] for name, count in wgpu_tensor.webgpu.stats().items()}
