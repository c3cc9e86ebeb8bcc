"""Tensors are uploaded once, again when they change in any way, and freed with their owners."""

import gc
import weakref

import pytest
import torch
from support.bridged import assert_same, compiled, cost_of

from wgpu_tensor import webgpu
from wgpu_tensor.bridge import _program, _residence, backend

WIDTH = 1024
BYTES = 4 * WIDTH


class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(WIDTH))
        self.register_buffer("shift", torch.randn(WIDTH))

    def forward(self, x):
        return x * self.weight + self.shift


def uploaded(call):
    return cost_of(call)["bytes_uploaded"]


def fused_step(model):
    model.weight.grad = torch.ones(WIDTH)
    torch.optim.SGD(model.parameters(), lr=0.1, fused=True).step()


CHANGES = {
    "in place": lambda model: model.weight.mul_(2),
    "through data": lambda model: model.weight.data.add_(1),
    "new data": lambda model: setattr(model.weight, "data", torch.randn(WIDTH)),
    "new parameter": lambda model: setattr(model, "weight", torch.nn.Parameter(torch.randn(WIDTH))),
    "state dict": lambda model: model.load_state_dict({"shift": torch.randn(WIDTH)}, strict=False),
    "one element, through NumPy": lambda model: model.weight.detach().numpy().put(777, 5),
    "two elements swapped": lambda model: model.shift.data[:2].copy_(model.shift[:2].flip(0)),
    "fused optimizer": fused_step,
}


@torch.no_grad()
def test_a_weight_is_uploaded_again_only_when_it_changes():
    model, x = Scale(), torch.randn(WIDTH)
    runner = compiled(model)
    assert uploaded(lambda: runner(x)) == 3 * BYTES
    for name, change in CHANGES.items():
        assert [uploaded(lambda: runner(torch.randn(WIDTH))) for _ in range(3)] == [BYTES] * 3
        change(model)
        assert uploaded(lambda: assert_same(runner(x), model(x))) == BYTES, name


@torch.inference_mode()
def test_tensors_with_no_version_counter():
    model, x = Scale(), torch.randn(WIDTH)
    runner = compiled(model, "cpu")
    runner(x)
    model.weight.add_(1)
    assert_same(runner(x), model(x))


@torch.no_grad()
def test_graphs_share_weights_which_go_with_their_model():
    gc.collect()
    before = webgpu.memory_allocated()
    model, x = Scale(), torch.randn(WIDTH)
    compiled(model)(x)
    other = torch.compile(lambda weight: weight.view(2, -1).T * 2, backend=backend)
    assert uploaded(lambda: other(model.weight)) == 0
    assert webgpu.memory_allocated() >= before + 3 * BYTES
    model = x = None
    torch.compiler.reset()
    gc.collect()
    assert webgpu.memory_allocated() <= before


def test_outputs_and_written_inputs_that_come_back_are_not_uploaded():
    def step(state, cache):
        cache.add_(1)
        return state * 2

    runner, cache = compiled(step), torch.zeros(WIDTH)
    state = runner(torch.ones(WIDTH), cache)
    assert uploaded(lambda: runner(state, cache)) == 0
    state[0] = cache[0] = 5
    assert runner(state, cache)[:2].tolist() == [10, 4]
    assert cache[:2].tolist() == [6, 3]


@torch.no_grad()
def test_slices_of_a_dataset_do_not_pile_up_or_push_out_weights(monkeypatch):
    monkeypatch.setattr(_residence, "_MOST_EVICTABLE_BYTES", 2 * _residence._LEAST_CHARGE_BYTES)
    runner, dataset, held = compiled(Scale()), torch.randn(12, WIDTH), []
    runner(torch.randn(WIDTH))
    for row in dataset:
        assert uploaded(lambda row=row: runner(row)) == BYTES
        held.append(webgpu.memory_allocated())
    assert held[-1] == held[4]


@torch.no_grad()
# Not through monkeypatch, whose undoing deletes the flag.
@torch._dynamo.config.patch(force_parameter_static_shapes=False)
def test_a_weight_that_is_an_ever_longer_slice_does_not_pile_up(monkeypatch):
    def noting(function, executor):
        kept.add(made := replayed_if_possible(function, executor))
        return made

    kept, replayed_if_possible = weakref.WeakSet(), _program.replayed_if_possible
    monkeypatch.setattr(_program, "replayed_if_possible", noting)
    monkeypatch.setattr(_residence, "_MOST_EVICTABLE_BYTES", 2 * _residence._LEAST_CHARGE_BYTES)
    runner, whole = compiled(lambda weight: weight * 2, "cpu", dynamic=True), torch.randn(WIDTH)
    for length in range(2, 2 * _program._SIGNATURES_KEPT):
        assert_same(runner(torch.nn.Parameter(whole[:length])), whole[:length] * 2)
    gc.collect()
    assert len(kept) == _program._SIGNATURES_KEPT
    assert len(_residence._copies[whole.untyped_storage()]) <= 3


def layers(x):
    return x.sin().sin().sin().sum()


def test_saved_tensors_stay_on_the_device_until_the_graph_is_freed():
    runner, x = compiled(layers), torch.randn(WIDTH, requires_grad=True)
    losses = []
    assert cost_of(lambda: losses.extend(runner(x) for _ in range(4)))["bytes_downloaded"] < BYTES
    held = webgpu.memory_allocated()
    assert uploaded(lambda: losses[0].backward(retain_graph=True)) == 4
    losses[0].backward()
    losses[3].backward()
    torch.testing.assert_close(x.grad, 3 * torch.autograd.grad(layers(x), x)[0])
    losses.clear()
    assert webgpu.memory_allocated() <= held - 8 * BYTES


def test_saved_tensor_hooks_get_real_values():
    runner, x = compiled(layers, "cpu"), torch.randn(WIDTH, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        runner(x).backward()
    torch.testing.assert_close(x.grad, torch.autograd.grad(layers(x), x)[0])


def test_a_freed_storage_is_refused():
    runner, x = compiled(lambda x: x * 2, "cpu"), torch.randn(WIDTH)
    runner(x)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="freed or shrunk"):
        runner(x)
