"""`nn.utils.parametrize` and the parametrized weight norm."""

import copy

import pytest
from support.oracle import like_torch, noise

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
