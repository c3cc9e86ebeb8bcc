"""Under `compile`, small independent kernels share a dispatch."""

import pytest
from support.oracle import Counted, assert_close, noise, resident

import wgpu_tensor as torch
from wgpu_tensor._conformance.variants import reconfigured


def replayed(function, *arguments):
    step = torch.compile(function)
    for _ in range(3):
        step(*arguments)
    with Counted() as counted:
        result = step(*arguments)
    return result, counted.dispatches


@pytest.mark.parametrize(("buffers", "dispatches"), [(8, 1), (4, 2)])
def test_as_many_as_can_be_bound(gpu, buffers, dispatches):
    def function(x, y):
        return x.sin(), y * 2, x.cos()

    x, y = resident(noise(torch, 1001)), resident(noise(torch, 3, 5))
    with reconfigured(gpu, storage_buffers=buffers):
        result, count = replayed(function, x, y)
    assert count == dispatches
    assert_close(result, function(x, y))


def test_a_write_waits_for_the_readers_of_the_old_value(gpu):
    def run(wrap):
        x, other = resident(noise(torch, 999)), resident(noise(torch, 7))

        @wrap
        def step():
            before = x.flip(0) * 2
            x[3:] += before[3:].sum()
            x[:3] = other[:3]
            return before, other.exp(), x[:5] + 1

        return [step() for _ in range(4)], x

    assert_close(run(torch.compile), run(lambda step: step))


def test_an_optimizer_steps_several_parameters_in_one(gpu):
    parameters = [resident(noise(torch, size, 4)).requires_grad_() for size in range(2, 10)]
    for each in parameters:
        each.grad = resident(each.detach() * 2)
    _, count = replayed(torch.optim.SGD(parameters, lr=0.1).step)
    gate = 1  # a dispatch, whose result all parts of the others read
    assert count == gate + 8 // min(4, (gpu.gpu.limits.storage_buffers - gate) // 3)
    assert_close(parameters[7].detach(), noise(torch, 9, 4) * 0.2)
