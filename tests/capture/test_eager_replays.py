"""On a GPU, an eager program's backward pass and optimizer step are replayed, which nothing may show."""

import copy
import gc
import weakref

import pytest
from support.oracle import assert_close, noise
from support.replays import python_calls

import wgpu_tensor as torch
from wgpu_tensor import nn, optim
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor._core.autograd.tape import PrimitiveEntry
from wgpu_tensor._executors.webgpu.kernels.variants import VARIANTS
from wgpu_tensor.optim._elementwise import ElementwiseOptimizer


@pytest.fixture(scope="module", autouse=True)
def as_on_a_gpu():
    with reconfigured(torch.ones(1, device="webgpu")._executor, VARIANTS["gpu"]):
        yield


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(2))

    def forward(self, x, factor=0.5):
        for layer in [*self.layers] * 3:
            first, second = layer(x).tanh().chunk(2, -1)
            x = torch.cat([second * factor, first], -1)
            x[:, 0] += first[:, 1]
        return x.square().sum()


def on_both(program):
    """The NumPy device replays nothing."""
    torch.manual_seed(0)
    model = Net()
    results = [program(copy.deepcopy(model).to(device), device) for device in ("webgpu", "cpu")]
    assert_close(*[[each.detach().cpu() for each in own] for own in results])


def step(model, device, seed=0, **options):
    loss = model(noise(torch, 4, 8).to(device) + seed, **options)
    loss.backward()
    return loss


def grads(model):
    return [each.grad.clone() for each in model.parameters()]


def test_later_steps_run_no_rule_and_no_update():
    model = Net().to("webgpu")
    optimizer = optim.AdamW(model.parameters())
    for _ in range(5):
        with python_calls() as codes:
            optimizer.zero_grad()
            step(model, "webgpu")
            optimizer.step()
    assert PrimitiveEntry.backward.__code__ not in codes
    assert ElementwiseOptimizer._update.__code__ not in codes


def test_gradients_follow_values_scalars_and_frozen_leaves():
    def program(model, device):
        results = []
        for seed, factor in enumerate([0.5, 0.5, 0.25, 0.5, 0.5, 0.5]):
            model.layers[0].bias.requires_grad_(seed != 4)
            if seed % 2:  # the others accumulate
                model.zero_grad()
            step(model, device, seed, factor=factor)
            results += [each.grad.clone() for each in model.parameters() if each.grad is not None]
        return results

    on_both(program)


def test_hooks_and_retained_graphs_still_work():
    def program(model, device):
        step(model, device)
        handle = model.layers[0].weight.register_hook(lambda grad: grad * 3)
        step(model, device)
        handle.remove()
        loss = model(noise(torch, 4, 8).to(device))
        loss.backward(retain_graph=True)
        loss.backward()
        with pytest.raises(RuntimeError, match="a second time"):
            loss.backward()
        return grads(model)

    on_both(program)


@pytest.mark.parametrize("kind", [optim.AdamW, optim.NAdam, optim.RAdam, optim.RMSprop, optim.SGD])
def test_a_step_follows_every_change(kind):
    def program(model, device):
        optimizer = kind(model.parameters(), lr=0.01, **({"momentum": 0.9} if kind is optim.SGD else {}))
        first, group = model.layers[0], optimizer.param_groups[0]
        changes = [
            lambda: group.update(lr=0.003),
            lambda: group.update(weight_decay=0.1),
            lambda: setattr(first.bias, "grad", None),
            lambda: setattr(first.weight, "data", first.weight.data * 0.5),
            lambda: optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict())),
            lambda: optimizer.state[first.weight].clear(),
        ]
        for number in range(5 * len(changes)):
            for at, each in enumerate(model.parameters()):
                each.grad = (noise(torch, *each.shape) * (at + number % 3 + 1)).to(device)
            if number % 5 == 3:
                changes[number // 5]()
            optimizer.step()
        return list(model.parameters())

    on_both(program)


def test_a_replayed_step_is_skipped_after_a_bad_index():
    table = nn.Embedding(5, 4, device="webgpu")
    optimizer = optim.Adam(table.parameters())

    def train(index):
        optimizer.zero_grad()
        table(torch.tensor([index], device="webgpu") + 0).sum().backward()
        optimizer.step()

    for _ in range(4):
        train(1)
    before = table.weight.tolist()
    train(7)
    with pytest.raises(IndexError):
        torch.webgpu.synchronize()
    assert (table.weight.tolist(), optimizer.state[table.weight]["step"].item()) == (before, 4)


def test_replays_keep_nothing_alive():
    gc.collect()
    held = torch.webgpu.memory_allocated()
    model = Net().to("webgpu")
    optimizer = optim.Adam(model.parameters())
    for _ in range(4):
        optimizer.zero_grad()
        step(model, "webgpu")
        optimizer.step()
    gone = weakref.ref(optimizer)
    del model, optimizer
    gc.collect()
    assert gone() is None and torch.webgpu.memory_allocated() == held
