"""Fusion, caching and memory, tested by counting instead of by timing."""

import gc

import pytest
from support.oracle import Counted, noise, resident

import wgpu_tensor as torch
from wgpu_tensor import webgpu
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor._executors.webgpu.kernels.variants import GPU
from wgpu_tensor.nn import functional as F

pytestmark = pytest.mark.usefixtures("gpu")

ONE_DISPATCH = {
    "chain into a sum": lambda x, y: ((x * y + 1).tanh() - x.exp() / 2).sum(),
    "chain into row sums": lambda x, y: (x - y).square().sum(1),
    "views and casts": lambda x, y: (x.t()[1:] * y[0]).half().float() + 1,
    "two outputs": lambda x, y: (z := x + y, z.exp()),
    "a factory": lambda x, y: x * torch.arange(64) + torch.ones(64, 64),
    "linear and epilogue": lambda x, y: F.linear(x, y, y[0]).relu() + x,
    "softmax": lambda x, y: x.softmax(1),
    "layer norm": lambda x, y: F.layer_norm(x, (64,), y[0], y[1]),
    "rms norm": lambda x, y: F.rms_norm(x, (64,), y[0]),
    "prefill": lambda x, y: F.scaled_dot_product_attention(x, y, y, is_causal=True),
    "decode": lambda x, y: F.scaled_dot_product_attention(x[:1], y, y),
}


@pytest.mark.parametrize("name", ONE_DISPATCH)
def test_one_dispatch(name, kernel_variants):
    x, y = resident(noise(torch, 64, 64)), resident(noise(torch, 64, 64, seed=1))
    with Counted() as counted:
        results = ONE_DISPATCH[name](x, y)
        webgpu.synchronize()
    del results
    assert (counted.dispatches, counted.submits, counted.bytes_downloaded) == (1, 1, 0)


ONE_DISPATCH_ON_A_GPU = {
    "padded convolution": lambda x, y: F.conv2d(x.view(1, 4, 32, 32), y.view(64, 4, 4, 4), padding=1).relu(),
    "gate and up": lambda x, y: F.silu(F.linear(x[:1], x, y[0])) * F.linear(x[:1], y, y[1]),
}


@pytest.mark.parametrize("name", ONE_DISPATCH_ON_A_GPU)
def test_one_dispatch_on_a_gpu(name, gpu):
    x, y = resident(noise(torch, 64, 64)), resident(noise(torch, 64, 64, seed=1))
    with reconfigured(gpu, GPU), Counted() as counted:
        result = ONE_DISPATCH_ON_A_GPU[name](x, y)
        webgpu.synchronize()
    del result
    assert counted.dispatches == 1


def test_views_and_dropped_results_cost_nothing():
    x = resident(noise(torch, 6, 4))
    with Counted() as counted:
        view = x.t()[1:].unsqueeze(0).expand(2, 3, 6)
        (view @ view.mT).exp()
        webgpu.synchronize()
    assert counted.dispatches == 0


def test_500_shapes_compile_a_handful_of_shaders():
    with Counted() as counted:
        for rows in range(2, 22):
            for columns in range(2, 27):
                x = torch.tensor([[1.0] * columns] * rows)
                assert (x * rows + 0.5).sum().item() == rows * columns * (rows + 0.5)
    assert counted.shaders_compiled <= 6


def test_scalars_and_offsets_need_no_new_plan(gpu):
    x = resident(torch.arange(400.0).view(50, 8))
    (x[0] * 0.5).tolist()
    plans = gpu.plan.cache_info().misses
    for row in range(50):
        assert (x[row] * (row + 0.5)).tolist()[0] == 8 * row * (row + 0.5)
    assert gpu.plan.cache_info().misses == plans


def test_a_long_loop_reuses_its_plans(gpu):
    x, weight = resident(noise(torch, 4, 4)), resident(noise(torch, 4, 4, seed=1))
    plans = gpu.plan.cache_info().misses
    with Counted() as counted:
        for step in range(2000):
            x = (x @ weight + step).sin() * 0.5
        x.tolist()
    assert counted.submits > 8
    assert gpu.plan.cache_info().misses - plans <= 5


def settled_memory():
    gc.collect()
    webgpu.synchronize()
    webgpu.reset_peak_memory_stats()
    return webgpu.memory_allocated()


@pytest.mark.parametrize(
    "write",
    [
        lambda cache, row, at: cache[:, 7].copy_(row),
        lambda cache, row, at: cache.__setitem__((slice(None), at), row[:, None]),
        lambda cache, row, at: cache.index_copy_(1, at, row[:, None]),
    ],
    ids=["slice", "tensor index", "index_copy_"],
)
def test_writing_one_row_allocates_no_second_cache(write):
    cache, row, at = torch.zeros(4, 1024, 64), resident(torch.ones(4, 64)), resident(torch.tensor([7]))
    before = settled_memory()
    for _ in range(3):
        write(cache, row, at)
        assert cache[:, 6:9].sum().item() == 4 * 64
    assert webgpu.max_memory_allocated() - before < cache.nbytes // 16


def test_half_weights_are_not_widened_in_memory():
    weight, x = torch.ones(512, 512, dtype=torch.bfloat16), torch.ones(1, 512)
    before = settled_memory()
    total = F.linear(x, weight.float()).sum()
    assert total.item() == 512 * 512
    assert webgpu.max_memory_allocated() - before < weight.nbytes // 4


def test_attention_never_stores_its_scores():
    x = torch.ones(1, 1, 512, 8)
    before = settled_memory()
    assert F.scaled_dot_product_attention(x, x, x).mean().item() == pytest.approx(1)
    assert webgpu.max_memory_allocated() - before < 512 * 512


def test_attentions_backward_never_stores_the_scores():
    x = torch.ones(1, 1, 1024, 8, requires_grad=True)
    before = settled_memory()
    F.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
    assert x.grad.mean().item() == pytest.approx(1, rel=1e-5)
    assert webgpu.max_memory_allocated() - before < 1024 * 1024


def test_training_steps_hold_memory_level_and_read_nothing():
    weight, x = noise(torch, 32, 32, requires_grad=True), noise(torch, 16, 32)

    def step():
        (x @ weight).tanh().square().mean().backward()
        with torch.no_grad():
            weight.sub_(weight.grad, alpha=0.1)
        weight.grad = None

    for _ in range(3):
        step()
    before = settled_memory()
    with Counted() as counted:
        for _ in range(20):
            step()
    assert (counted.read_backs, counted.shaders_compiled, counted.bytes_uploaded) == (0, 0, 0)
    assert settled_memory() == before


def test_dropped_tensors_go_back_to_the_pool_and_empty_cache_frees_them(gpu):
    before = settled_memory()
    x = torch.ones(1 << 18)
    assert settled_memory() == before + x.nbytes
    del x
    assert settled_memory() == before
    assert gpu.gpu.pool.idle_bytes >= 1 << 20
    webgpu.empty_cache()
    assert gpu.gpu.pool.idle_bytes == 0


def test_a_tensor_too_large_for_any_buffer_raises_at_the_call():
    with pytest.raises(torch.OutOfMemoryError):
        torch.zeros(1 << 20, 1 << 20)
    assert torch.ones(2).sum().item() == 2
