"""`nn.utils.prune` against PyTorch's."""

import copy
import importlib
import io
import pickle

import pytest
import torch
from support.oracle import assert_close, like_torch, noise

import wgpu_tensor
from wgpu_tensor.nn.utils import prune

on_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)


def tools_of(lib):
    return importlib.import_module(f"{lib.__name__}.nn.utils.prune")


def layer_of(lib, seed=0):
    layer = lib.nn.Conv1d(4, 5, 2)
    layer.load_state_dict({"weight": noise(lib, 5, 4, 2, seed=seed), "bias": noise(lib, 5, seed=seed + 1)})
    return layer


def state_of(layer):
    return [(key, value.clone()) for key, value in layer.state_dict().items()]


def test_has_all_of_pytorchs_names():
    theirs = tools_of(torch)
    own = [name for name, each in vars(theirs).items() if getattr(each, "__module__", "") == theirs.__name__]
    assert sorted(prune.__all__) == sorted(name for name in own if name[0] != "_")


@on_cpu
@like_torch
def test_rounds_of_pruning_add_up_train_and_come_off(lib):
    tools, layer, states = tools_of(lib), layer_of(lib), []
    weight = layer.weight
    for round in (
        lambda: tools.l1_unstructured(layer, "weight", 0.2),
        lambda: tools.ln_structured(layer, "weight", 1, n=2, dim=0),
        lambda: tools.ln_structured(layer, "weight", 0.5, n=float("inf"), dim=0),
        lambda: tools.ln_structured(layer, "weight", 1, 1, -2, noise(lib, 5, 4, 2, seed=6)),
        lambda: tools.l1_unstructured(layer, "weight", 0.25, noise(lib, 5, 4, 2, seed=7)),
        lambda: tools.l1_unstructured(layer, "weight", 0),
        lambda: tools.identity(layer, "bias"),
        lambda: tools.custom_from_mask(layer, "bias", noise(lib, 5, seed=8) > 0),
    ):
        states.append((state_of(round()), layer.weight))
    (layer(noise(lib, 1, 4, 3)).sum() + layer.weight.square().sum()).backward()
    lib.optim.SGD(layer.parameters(), lr=0.1).step()
    assert tools.is_pruned(lib.nn.Sequential(layer))
    tools.remove(tools.remove(layer, "weight"), "bias")
    assert layer.weight is weight and not tools.is_pruned(layer)
    return states, weight.grad, state_of(layer)


@on_cpu
@like_torch
def test_global_pruning_ranks_across_layers(lib):
    tools, layers = tools_of(lib), [layer_of(lib), layer_of(lib, 2)]
    pairs = [(layers[0], "weight"), (layers[1], "weight"), (layers[1], "bias")]
    tools.l1_unstructured(layers[0], "weight", 5)
    tools.global_unstructured(pairs, tools.L1Unstructured, amount=0.3)
    tools.global_unstructured(pairs, tools.L1Unstructured, {pairs[2]: lib.zeros(5)}, amount=9)
    return [state_of(layer) for layer in layers]


@on_cpu
@like_torch
def test_a_users_method_sees_what_is_left(lib):
    tools, layer = tools_of(lib), layer_of(lib)

    class EveryOther(tools.BasePruningMethod):
        PRUNING_TYPE = "unstructured"

        def compute_mask(self, t, default_mask):
            mask = default_mask.clone()
            mask.view(-1)[::2] = 0
            return mask

    EveryOther.apply(layer, "weight")
    history = EveryOther.apply(layer, "weight")
    assert [type(each) for each in history] == [EveryOther] * 2 == [type(history[-1])] * len(history)
    return state_of(layer), tools.LnStructured(2, "fro", 1).prune(noise(lib, 3, 4, 2))


@on_cpu
def test_random_pruning_takes_the_amount_from_what_is_left(device):
    layer = prune.random_structured(layer_of(wgpu_tensor), "weight", 0.4, dim=0)
    assert sorted(layer.weight_mask.sum((1, 2)).tolist()) == [0, 0, 8, 8, 8]
    assert prune.random_unstructured(layer, "weight", 0.25).weight_mask.sum().item() == 18


@on_cpu
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_is_pruned_and_independent(clone, device):
    layer, x = layer_of(wgpu_tensor), noise(wgpu_tensor, 1, 4, 3)
    prune.l1_unstructured(prune.l1_unstructured(layer, "weight", 10), "weight", 10)
    before, twin = layer(x), clone(layer)
    assert_close((twin.weight, twin(x)), (layer.weight, before))
    twin(x).sum().backward()
    assert layer.weight_orig.grad is None
    assert prune.remove(prune.l1_unstructured(twin, "weight", 10), "weight").weight.count_nonzero() == 10
    assert_close(layer(x), before)


@on_cpu
def test_the_masked_weight_can_be_saved(device):
    layer, file = prune.l1_unstructured(layer_of(wgpu_tensor), "weight", 10), io.BytesIO()
    wgpu_tensor.save(layer.weight, file)
    for lib in (wgpu_tensor, torch):
        assert_close(lib.load(io.BytesIO(file.getvalue())), layer.weight)


def test_a_compiled_model_runs_the_hook_at_each_call(gpu):
    layer, x = prune.l1_unstructured(wgpu_tensor.nn.Linear(4, 3), "weight", 4), wgpu_tensor.ones(4)
    compiled = wgpu_tensor.compile(layer)
    with pytest.warns(RuntimeWarning, match="changes `weight`"):
        for value in range(5):
            layer.weight_orig.data.fill_(value)
            assert (compiled(x) - layer.bias).sum().item() == pytest.approx(8 * value)
            assert layer.weight.sum().item() == 8 * value


@on_cpu
@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("l1_unstructured(layer, 'weight', 1.5)", ValueError),
        ("l1_unstructured(layer, 'weight', -1)", ValueError),
        ("l1_unstructured(layer, 'weight', 31)", ValueError),
        ("l1_unstructured(layer, 'bias', 6)", ValueError),
        ("l1_unstructured(layer, 'weight', '1')", TypeError),
        ("l1_unstructured(layer, 'height', 1)", AttributeError),
        ("l1_unstructured(layer, 'weight', 1, layer.bias)", AssertionError),
        ("custom_from_mask(layer, 'weight', layer.bias)", AssertionError),
        ("ln_structured(layer, 'bias', 1, 2, 0)", ValueError),
        ("random_structured(layer, 'weight', 1, 3)", IndexError),
        ("global_unstructured([(layer, 'weight')], LnStructured, amount=1, n=2)", TypeError),
        ("remove(layer, 'bias')", ValueError),
    ],
)
def test_a_bad_request_raises_as_in_pytorch_and_changes_nothing(call, error, device):
    for lib in (torch, wgpu_tensor):
        layer = tools_of(lib).l1_unstructured(layer_of(lib), "weight", 10)
        before = state_of(layer)
        with pytest.raises(error):
            eval(call, vars(tools_of(lib)) | {"layer": layer})
    assert prune.is_pruned(layer)
    assert_close(state_of(layer), before)
