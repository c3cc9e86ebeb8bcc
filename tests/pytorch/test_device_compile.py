"""`torch.compile` on tensors that are on the device."""

import copy

import pytest
import torch
import torch.nn.functional as F
from support.bridged import cost_of
from torch import nn
from torch._dynamo.exc import BackendCompilerFailed
from torch.utils._pytree import tree_map_only

import wgpu_tensor.pytorch  # noqa: F401
from wgpu_tensor.bridge import _interpreter, _residence, backend


def compiled(function, strict=True, **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, options={"strict": strict}, **options)


def moved(value, device="webgpu"):
    return tree_map_only(torch.Tensor, lambda each: each.to(device), value)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)

    def forward(self, x, scale):
        heads = self.mix(x)[None, None]
        return F.scaled_dot_product_attention(heads, heads, heads, is_causal=True).sum() * scale.sqrt()


def test_a_training_step_is_replayed_with_no_copy_and_no_checksum(monkeypatch):
    monkeypatch.setattr(_residence, "_hash", None)
    plain, x = Block(), torch.randn(3, 4)
    model, on_device = copy.deepcopy(plain).to("webgpu"), x.to("webgpu")
    runner = compiled(model, fullgraph=True)

    def step(scale):
        model.zero_grad()
        runner(on_device, torch.tensor(scale)).backward()
        torch.webgpu.synchronize()

    for _ in range(3):
        step(1.0)
    monkeypatch.setattr(_interpreter.Interpreter, "run", None)
    cost = cost_of(lambda: step(4.0))
    assert cost["dispatches"] and not cost["bytes_downloaded"] and cost["bytes_uploaded"] <= 16
    plain(x, torch.tensor(4.0)).backward()
    torch.testing.assert_close(model.mix.weight.grad.cpu(), plain.mix.weight.grad, rtol=1e-4, atol=1e-4)


def test_results_alias_as_in_eager_code():
    def function(x, y):
        x[1:].add_(1)
        doubled = y * 2
        return x.t(), doubled, doubled[0], y.clone(), torch.tensor([1.0, 2], device=x.device)

    runner = compiled(function, fullgraph=True)
    for _ in range(4):
        inputs = torch.randn(3, 2), torch.randn(5, 2)[1:].t()
        on_device = moved(inputs)
        actual, expected = runner(*on_device), function(*inputs)
        for each in (*actual, *expected):
            each.add_(1)
        torch.testing.assert_close(moved((actual, on_device), "cpu"), (expected, inputs))


@pytest.mark.filterwarnings("ignore:WebGPU has no")
def test_a_graph_may_cross_to_the_cpu_and_change_its_sizes():
    def function(x, offsets):
        y = x + (offsets * 2).to(x.device) + torch.tensor(0.5, dtype=torch.float64)
        return y.double().cumsum(0).float() * len(x), y.cpu() + 1

    runner = compiled(function, strict=False, dynamic=True, fullgraph=True)
    for size in (3, 5):
        x, offsets = torch.randn(size), torch.randn(size)
        actual = runner(x.to("webgpu"), offsets)
        assert [each.device.type for each in actual] == ["webgpu", "cpu"]
        torch.testing.assert_close(moved(actual, "cpu"), function(x, offsets))
    with pytest.raises(BackendCompilerFailed, match=r"cannot compile.*float64"):
        compiled(function)(x.to("webgpu"), offsets)


def test_random_ops_follow_the_devices_state():
    runner, x = compiled(lambda x: x * torch.rand_like(x)), torch.ones(4).to("webgpu")
    state = torch.webgpu.get_rng_state()
    draws = [tuple(runner(x).tolist()) for _ in range(4)]
    torch.webgpu.set_rng_state(state)
    assert len(set(draws)) == 4 and tuple(runner(x).tolist()) == draws[0]


def test_the_default_backend_is_ours_and_eager_ops_between_graphs_are_left_alone():
    def function(x):
        with torch.autocast("webgpu"):
            y = x @ x
        y.sum().backward()
        return y, x.grad[x.grad > 0].tolist()

    torch.compiler.reset()
    counts = torch._dynamo.utils.counters["stats"]
    before = counts["unique_graphs"]
    y, grads = torch.compile(function)(torch.ones(2, 2, device="webgpu", requires_grad=True))
    assert y.dtype is torch.float16 and grads == [4] * 4
    assert 0 < counts["unique_graphs"] - before <= 3


def test_tensors_on_the_cpu_compile_as_before():
    def function(x):
        return torch.tensor([x.sum(), x.max()]) + torch.arange(2)

    assert compiled(function, fullgraph=True)(torch.ones(3)).tolist() == [3, 2]
    with pytest.raises(BackendCompilerFailed, match='"device" is for tensors on the CPU'):
        torch.compile(torch.sin, backend=backend, options={"device": "cpu"})(torch.ones(1).to("webgpu"))
