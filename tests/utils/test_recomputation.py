"""`utils.checkpoint`."""

import pytest
from support.both_libraries import assert_same, batch, noise, small_model

import wgpu_tensor as torch
from wgpu_tensor.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential


def directly(function, *args, **kwargs):
    return function(*args, **kwargs)


def assert_unchanged_by_checkpoint(program):
    def run(call):
        torch.manual_seed(3)
        return program(call), torch.rand(2)

    assert_same(run(checkpoint), run(directly))


def test_parameters_get_gradients_through_dropout_though_no_input_needs_one(device):
    def program(call):
        model, (x, y) = small_model(torch, dropout=0.5), batch(torch, 0)
        loss = (call(model, x) * y * torch.rand(2)).sum()
        loss.backward(retain_graph=True)
        loss.backward()
        return loss, [param.grad for param in model.parameters()]

    assert_unchanged_by_checkpoint(program)


def test_nested_calls_structured_values_hooks_and_later_writes(device):
    def program(call):
        weight, seen = torch.tensor(noise(0, 3), requires_grad=True), []
        weight.register_hook(seen.append)

        def inner(pair, *, power):
            return {"out": (pair[0] * weight).sin() * pair[1] ** power, "count": 2, "index": pair[0].argmax()}

        def outer(x):
            return call(inner, (x.exp(), x), power=2)["out"].tanh() * x

        x = weight * 0.5
        y = call(outer, x)
        x.mul_(3)
        (y * x).sum().backward()
        return weight.grad, seen

    assert_unchanged_by_checkpoint(program)


def test_second_derivatives_and_transforms(device):
    def program(call):
        x = torch.tensor(noise(0, 3), requires_grad=True)

        def total(x):
            return call(lambda t: (t * x).sin().exp(), x).sum()

        (slope,) = torch.autograd.grad(total(x), x, create_graph=True)
        return slope, torch.autograd.grad(slope.square().sum(), x), torch.func.grad(total)(x.detach())

    assert_unchanged_by_checkpoint(program)


def test_attention_under_autocast(device):
    def program(call):
        x = torch.tensor(noise(0, 1, 2, 5, 8), requires_grad=True)
        with torch.autocast("cuda"):
            y = call(lambda t: torch.nn.functional.scaled_dot_product_attention(t, t.sin(), t), x)
        y.float().square().sum().backward()
        return y, x.grad

    assert_unchanged_by_checkpoint(program)


def test_segments_hold_only_their_inputs_and_run_twice(gpu):
    calls = []

    def layer(x):
        calls.append(None)
        return x.sin()

    def run(forward):
        x = torch.ones(1 << 16, requires_grad=True)
        before = torch.webgpu.memory_allocated()
        y = forward(x)
        held = (torch.webgpu.memory_allocated() - before) / (4 << 16)
        y.sum().backward()
        return held, x.grad

    plain_held, plain_grad = run(lambda x: checkpoint_sequential([layer] * 12, 1, x))
    held, grad = run(lambda x: checkpoint_sequential([layer] * 12, 3, x))
    assert (plain_held, held) == (12, 6)
    assert len(calls) == 12 + 12 + 8
    assert_same(grad, plain_grad)


def test_a_function_that_changes_is_reported(device):
    functions = [torch.sin, torch.exp]
    y = checkpoint(lambda x: functions.pop()(x), torch.ones(2, requires_grad=True))
    with pytest.raises(CheckpointError, match="second time"):
        y.sum().backward()
