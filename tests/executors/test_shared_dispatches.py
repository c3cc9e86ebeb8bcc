"""Under `compile`, small independent kernels share a dispatch."""

import pytest
from support.oracle import Counted, assert_close, noise, resident

import wgpu_tensor as torch
import wgpu_tensor.nn.functional as F
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor._executors.webgpu.kernels.variants import VARIANTS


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


def by_hand(x, weight):
    return x * (x.square().mean(-1, True) + 1e-5).rsqrt() * weight


NORMS = {
    "rms": lambda x, weight: F.rms_norm(x, x.shape[-1:], weight),
    "layer": lambda x, weight: F.layer_norm(x, x.shape[-1:], weight, weight),
    "by hand": by_hand,
}


@pytest.mark.parametrize(("rows", "width"), [(1, 1024), (3, 128)])
@pytest.mark.parametrize("norm", NORMS)
def test_a_norm_joins_the_products_that_read_it(norm, rows, width, gpu):
    def function(x):
        normed = NORMS[norm](x, scale)
        return [F.linear(normed, each) for each in weights]

    with reconfigured(gpu, VARIANTS["discrete"]):
        x, scale = resident(noise(torch, rows, width)), resident(noise(torch, width))
        weights = [resident(noise(torch, size, width)) for size in (96, 32)]
        result, count = replayed(function, x)
        assert [each.tolist() for each in result] == [each.tolist() for each in function(x)]
    assert count == 1


@pytest.mark.parametrize("of", [torch.float32, torch.float16])
def test_a_rotation_and_a_cache_write_join_attention(of, gpu):
    def run(wrap):
        keys, values = (resident(noise(torch, 2, 2, 40, 32).to(of) * each) for each in (1, 2))

        def step(query, key, slot):
            query, key = (each * 0.6 + each.flip(-1) * 0.8 for each in (query, key))
            keys.scatter_(2, slot.view(2, 1, 1, 1).expand(key.shape), key.to(of))
            return F.scaled_dot_product_attention(query, keys.float(), values.float(), enable_gqa=True)

        step, query, key = (
            wrap(step),
            resident(noise(torch, 2, 4, 1, 32)),
            resident(noise(torch, 2, 2, 1, 32)),
        )
        results = [step(query, key, torch.tensor([at, 39 - at])).tolist() for at in range(4)]
        with Counted() as counted:
            step(query, key, torch.tensor([9, 9]))
        return (results, keys.tolist()), counted.dispatches

    with reconfigured(gpu, VARIANTS["discrete"]):
        (together, count), (apart, _) = run(torch.compile), run(lambda step: step)
    assert (together, count) == (apart, 1)


def test_a_scatter_whose_indices_may_collide_runs_only_once(gpu):
    def function(x, index):
        return F.linear(row.scatter_(1, index, x), weight)

    with reconfigured(gpu, VARIANTS["discrete"]):
        row, weight = resident(noise(torch, 1, 128)), resident(noise(torch, 64, 128))
        _, count = replayed(function, resident(noise(torch, 1, 3)), torch.tensor([[5, 5, 5]]))
    assert count == 2
