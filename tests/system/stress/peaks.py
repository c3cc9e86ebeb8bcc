"""Measures peak memory on a device that runs nothing, so that size costs no time."""

import math
from contextlib import contextmanager
from types import SimpleNamespace

from support.oracle import Case, _tensors_in
from system.browser.shader_variants import collecting

import wgpu_tensor as torch
from wgpu_tensor._executors import registry


class _Buffer:
    def __init__(self, size, uniform=False):
        self.size = size


def _read_zeros(ranges):
    return SimpleNamespace(wait=lambda: memoryview(bytearray(sum(each.size for each in ranges))))


@contextmanager
def counting():
    """Gives the executor of such a device, which is the default meanwhile. It has WebGPU's default limits."""
    before, overruns = registry._default, []

    def create_bind_group(pipeline, ranges):
        overruns.extend(each for each in ranges if each[1] + each[2] > getattr(each[0], "size", math.inf))
        return object()

    with collecting() as (backend, executor):
        backend.start_read, backend.create_bind_group = _read_zeros, create_bind_group
        backend.create_buffer = _Buffer
        torch.set_default_device("webgpu")
        try:
            yield executor
        finally:
            registry._default = before
    assert not overruns


def peak_bytes(executor, action):
    """What `action` returns, and the most that it holds at once beyond what was there."""
    pool = executor.gpu.pool
    executor.flush()
    pool.collect()
    before = pool.peak_bytes = pool.allocated_bytes
    result = action()
    executor.flush()
    return result, pool.peak_bytes - before


def peak_ratio(executor, code, operands):
    """A call's peak over the size of its operands and results: without gradients, and with them."""
    case = Case(code, **operands)
    tensors = {
        name: torch.ones(each.shape, dtype=getattr(torch, each.dtype)) for name, each in case.operands.items()
    }
    result, forward = peak_bytes(executor, lambda: case.evaluate(torch, **tensors))
    size = sum(each.nbytes for each in _tensors_in([result, *tensors.values()]))
    leaves = [
        each.requires_grad_() for each in tensors.values() if each.is_floating_point() or each.is_complex()
    ]

    def differentiate():
        outputs = [each for each in _tensors_in(case.evaluate(torch, **tensors)) if each.requires_grad]
        executor.flush()  # as reading a loss does, which stores all that the tape holds
        seeds = [torch.ones_like(each) for each in outputs]
        executor.flush()
        return outputs and torch.autograd.grad(outputs, leaves, seeds, allow_unused=True)

    return forward / size, peak_bytes(executor, differentiate)[1] / size
