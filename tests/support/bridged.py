"""Compiles with the backend, and compares the outcome with eager PyTorch's."""

import copy

import torch
from torch.utils._pytree import tree_leaves

from wgpu_tensor import webgpu
from wgpu_tensor.bridge import backend


def compiled(model, device="webgpu", strict=True, **kwargs):
    torch.compiler.reset()
    kwargs.setdefault("fullgraph", True)
    return torch.compile(model, backend=backend, options={"device": device, "strict": strict}, **kwargs)


def tensors_in(value):
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]


def assert_same(actual, expected, **tolerances):
    """Values, dtypes and strides."""
    assert tensors_in(expected)
    for ours, theirs in zip(tensors_in(actual), tensors_in(expected), strict=True):
        assert type(ours) is type(theirs)
        torch.testing.assert_close(ours, theirs, check_stride=True, equal_nan=True, **tolerances)


def assert_like_eager(function, *inputs, device="webgpu", calls=1, **kwargs):
    """Results, what becomes of the inputs, and the gradients of those that require one."""
    runner = compiled(function, device, **kwargs)
    for _ in range(calls):
        ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
        actual, expected = runner(*ours), function(*theirs)
        assert_same((actual, ours), (expected, theirs))
        seeds = [torch.randn_like(each) for each in tensors_in(expected) if each.requires_grad]
        if seeds:
            for results in (actual, expected):
                torch.autograd.backward([each for each in tensors_in(results) if each.requires_grad], seeds)
            gradients = [[each.grad for each in tensors_in(side)] for side in (ours, theirs)]
            torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


def cost_of(call):
    """How much a call adds to each of the GPU's counters."""
    before = webgpu.stats()
    call()
    return {name: count - before[name] for name, count in webgpu.stats().items()}
