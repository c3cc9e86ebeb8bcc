"""`nn.utils.parametrize` and the ready-made parametrizations."""

import copy
import pickle

import pytest
import torch
from support.oracle import assert_close, like_torch, noise

import wgpu_tensor

pytestmark = pytest.mark.parametrize("device", ["cpu"], indirect=True)  # none of this depends on the device


def layer_of(lib):
    layer = lib.nn.Linear(3, 3)
    layer.load_state_dict({"weight": noise(lib, 3, 3), "bias": noise(lib, 3, seed=1)})
    return layer


def mapping(lib, forward, right_inverse=None):
    members = {"forward": staticmethod(forward)}
    if right_inverse:
        members["right_inverse"] = staticmethod(right_inverse)
    return type("Mapping", (lib.nn.Module,), members)()


def trained(lib, layer):
    layer(noise(lib, 2, 3, seed=2)).square().sum().backward()
    lib.optim.SGD(layer.parameters(), lr=0.1).step()
    return layer.weight, list(layer.state_dict().items())


@like_torch
def test_parametrizations_stack_train_and_come_off(lib):
    tools, layer = lib.nn.utils.parametrize, layer_of(lib)
    weight = layer.weight
    tools.register_parametrization(layer, "weight", mapping(lib, lambda w: w.triu() + w.triu(1).T))
    tools.register_parametrization(layer, "weight", mapping(lib, lib.tanh))
    assert layer.parametrizations.weight.original is weight
    assert isinstance(layer, lib.nn.Linear)
    outcome, twin = trained(lib, layer), copy.deepcopy(layer)
    with tools.cached():
        assert layer.weight is layer.weight
    tools.remove_parametrizations(layer, "weight")
    assert (type(layer), tools.is_parametrized(layer)) == (lib.nn.Linear, False)
    assert layer.weight is weight
    return outcome, layer.weight, twin.parametrizations.weight()


@like_torch
def test_assignment_goes_through_the_right_inverse(lib):
    tools, layer = lib.nn.utils.parametrize, layer_of(lib)
    tools.register_parametrization(layer, "bias", mapping(lib, lambda b: b * 2, lambda b: b / 2))
    before = layer.bias
    layer.bias = lib.ones(3)
    after = layer.bias
    return before, after, tools.remove_parametrizations(layer, "bias", leave_parametrized=False).bias


@like_torch
def test_weight_norm_trains_and_loads_the_older_keys(lib):
    layer = lib.nn.utils.parametrizations.weight_norm(layer_of(lib))
    first = layer.weight
    layer.load_state_dict(
        {"weight_g": noise(lib, 3, 1), "weight_v": noise(lib, 3, 3, seed=4), "bias": lib.ones(3)}
    )
    return (
        first,
        trained(lib, layer),
        lib.nn.utils.parametrize.remove_parametrizations(layer, "weight").weight,
    )


@like_torch
def test_bad_requests_are_refused(lib):
    tools, layer = lib.nn.utils.parametrize, layer_of(lib)
    with pytest.raises(ValueError, match="unsafe"):
        tools.register_parametrization(layer, "weight", mapping(lib, lambda w: w[0]))
    with pytest.raises(ValueError, match="height"):
        tools.register_parametrization(layer, "height", mapping(lib, lib.tanh))
    with pytest.raises(ValueError, match="bias"):
        tools.remove_parametrizations(layer, "bias")
    tools.register_parametrization(layer, "bias", mapping(lib, lib.tanh))
    with pytest.raises(RuntimeError, match="right_inverse"):
        layer.bias = lib.ones(3)


@like_torch
def test_right_inverses_of_every_kind(lib):
    def unavailable(value):
        raise NotImplementedError

    tools, layer, calls = lib.nn.utils.parametrize, layer_of(lib), []
    tools.register_parametrization(layer, "bias", mapping(lib, lib.tanh, unavailable))
    tools.register_parametrization(layer, "weight", mapping(lib, lib.neg, lambda w: calls.append(1) or (-w,)))
    steps = layer.parametrizations.weight
    with pytest.raises(ValueError, match="float16"):
        layer.weight = lib.ones(3, 3).half()
    return len(calls), steps.ntensors, steps.unsafe, trained(lib, layer)


@like_torch
def test_transfer_shares_the_originals(lib):
    tools, target = lib.nn.utils.parametrize, lib.nn.Linear(3, 3, bias=False)
    source = lib.nn.utils.parametrizations.weight_norm(layer_of(lib))
    tools.transfer_parametrizations_and_params(source, target)
    assert target.parametrizations.weight.original1 is source.parametrizations.weight.original1
    with pytest.raises(RuntimeError, match="state_dict"):
        pickle.dumps(target)
    outcome = trained(lib, target), source.weight
    assert tools.remove_parametrizations(target, "weight").weight.grad is None
    return outcome, source.weight


@pytest.mark.parametrize("call", ["Linear(3, 4)", "ConvTranspose1d(3, 4, 2)", "PReLU(3)"])
def test_spectral_norm(call, device):
    def program(lib):
        layer = lib.nn.utils.parametrizations.spectral_norm(eval(call, vars(lib.nn)), n_power_iterations=2)
        keys = enumerate(layer.state_dict().items())
        layer.load_state_dict({key: noise(lib, *value.shape, seed=seed) for seed, (key, value) in keys})
        (layer(noise(lib, 2, 3, 3)) * layer(noise(lib, 2, 3, 3, seed=1))).sum().backward()
        gradients = [each.grad for each in layer.parameters()]
        return gradients, layer.eval().weight, list(layer.state_dict().items())

    assert_close(program(wgpu_tensor), program(torch))


def test_spectral_norm_is_close_before_any_training(device):
    layer = layer_of(wgpu_tensor).eval()
    layer.weight.data = wgpu_tensor.tensor([4.0, 1, 2]).diag()
    weight = wgpu_tensor.nn.utils.parametrizations.spectral_norm(layer).weight
    assert weight.diag().tolist() == pytest.approx([1, 0.25, 0.5], rel=1e-3)


@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 2, 4)])
@pytest.mark.parametrize("kind", [None, "matrix_exp", "cayley", "householder"])
@pytest.mark.parametrize("has_base", [True, False])
def test_orthogonal(shape, kind, has_base, device):
    def program(lib):
        holder = lib.nn.Module()
        holder.weight = lib.nn.Parameter(noise(lib, *shape))
        lib.nn.utils.parametrizations.orthogonal(holder, "weight", kind, use_trivialization=has_base)
        first, state = holder.weight, holder.state_dict()
        if has_base and shape[-1] != shape[-2]:  # the rest of the base is random
            base = state["parametrizations.weight.0.base"]
            base.copy_(noise(lib, *base.shape, seed=1))
        for _ in range(2):
            (holder.weight * noise(lib, *shape, seed=2)).sum().backward()
            lib.optim.SGD(holder.parameters(), lr=0.1).step()
        return first, holder.weight, list(state.items())

    assert_close(program(wgpu_tensor), program(torch))


@like_torch
def test_an_orthogonal_weight_can_be_assigned(lib):
    layer = lib.nn.utils.parametrizations.orthogonal(layer_of(lib))
    layer.weight = lib.eye(3).roll(1, 0)
    with pytest.raises(ValueError, match="shape"):
        layer.weight = lib.eye(2)
    with pytest.raises(ValueError, match="matri"):
        lib.nn.utils.parametrizations.orthogonal(layer, "bias")
    return layer.weight
