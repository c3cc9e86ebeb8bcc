"""`Module`, its containers and `functional_call`. Most scenarios run on PyTorch too, and must agree."""

import copy
import pickle
from collections import OrderedDict

import pytest
from support.oracle import Counted, assert_close, like_torch, noise
from support.replays import Watched

import wgpu_tensor


def seeded(torch, model):
    with torch.no_grad():
        for seed, parameter in enumerate(model.parameters()):
            parameter.copy_(noise(torch, *parameter.shape, seed=seed) / 2)
    return model


def tied_model(torch):
    nn = torch.nn
    model = nn.Sequential(OrderedDict(first=nn.Linear(3, 3), norm=nn.BatchNorm1d(3), last=nn.Linear(3, 3)))
    model.last.weight = model.first.weight
    model.register_buffer("scratch", torch.ones(2), persistent=False)
    return seeded(torch, model)


def names(pairs):
    return [name for name, _ in pairs]


def raised(action):
    with pytest.raises(Exception) as caught:
        action()
    return caught.type.__name__


@like_torch
def test_assignment_registers_members(torch):
    nn, module = torch.nn, torch.nn.Module()
    module.a, module.b, module.plain = nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(2)), torch.ones(3)
    module.kept, module.unsaved = nn.Buffer(torch.ones(4)), nn.Buffer(torch.ones(5), persistent=False)
    module.child = nn.Linear(1, 1, bias=False)
    module.a = nn.Parameter(torch.zeros(1))  # keeps its place
    module.unsaved = torch.zeros(5)  # stays unsaved
    seen = [list(module.state_dict()), names(module.named_buffers()), "child" in dir(module)]
    module.plain, module.b, module.child = nn.Parameter(module.plain), None, None
    del module.kept
    return seen, dict(module.state_dict()), hasattr(module, "kept"), module.b


@like_torch
def test_bad_registration_raises(torch):
    nn, module = torch.nn, tied_model(torch)

    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    actions = [
        Forgetful,
        nn.Module(),
        lambda: setattr(module.first, "weight", torch.ones(3, 3)),
        lambda: setattr(module, "first", 3),
        lambda: setattr(module, "scratch", [1]),
        lambda: module.register_buffer("a.b", None),
        lambda: module.register_buffer("first", None),
        lambda: module.register_parameter("", None),
        lambda: module.add_module(3, None),
        lambda: module.add_module("forward", nn.ReLU()),
        lambda: module.nothing,
        lambda: delattr(module, "nothing"),
        lambda: module.get_submodule("first.weight"),
        lambda: module.get_parameter("norm.running_mean"),
        lambda: module.get_buffer("first.weight"),
        lambda: module.set_submodule("other", nn.ReLU(), strict=True),
        lambda: module.train("yes"),
        lambda: module.to(torch.int32),
        lambda: module.load_state_dict([]),
        lambda: module[3],
        lambda: nn.Sequential(torch.relu),
        lambda: nn.Parameter(torch.tensor([1])),
    ]
    return [raised(action) for action in actions]


@like_torch
def test_traversal_visits_shared_members_once(torch):
    inner = tied_model(torch)
    model, visited = torch.nn.ModuleDict({"a": inner, "b": inner}), []
    model.apply(lambda module: visited.append(type(module).__name__))
    model.set_submodule("a.norm", torch.nn.Tanh())
    assert model.get_parameter("b.last.weight") is inner.first.weight
    assert model.get_buffer("a.scratch") is inner.scratch and model.get_submodule("") is model
    walks = [
        model.named_children(),
        model.named_modules(prefix="top"),
        model.named_modules(remove_duplicate=False),
        model.named_parameters(),
        model.named_parameters(remove_duplicate=False),
        inner.named_buffers(prefix="p", recurse=False),
    ]
    return visited, [names(walk) for walk in walks], repr(model)


@like_torch
def test_modes_and_gradient_flags_reach_the_whole_tree(torch):
    model = tied_model(torch)
    modes = [[module.training for module in model.train(mode).modules()] for mode in (True, False)]
    model.norm.requires_grad_(False)
    model(noise(torch, 4, 3)).sum().backward()
    filled = [None if p.grad is None else p.grad.clone() for p in model.parameters()]
    model.zero_grad(set_to_none=False)
    zeroed = [p.grad for p in model.parameters()]
    model.zero_grad()
    return modes, filled, zeroed, [p.grad for p in model.parameters()]


@like_torch
def test_casting_keeps_identity_ties_and_integers(torch):
    model = tied_model(torch)
    weight, seen = model.first.weight, []
    weight.grad = torch.ones(3, 3)
    for convert in (
        model.half,
        model.float,
        model.bfloat16,
        lambda: model.to(torch.ones(1)),
        lambda: model.to("cpu", torch.float64),
        lambda: model.half().to(float),
    ):
        assert convert() is model and model.last.weight is weight and weight.is_leaf
        seen.append(
            [weight.grad.dtype, model.scratch.dtype, *(each.dtype for each in model.state_dict().values())]
        )
    return seen, weight


def test_a_module_moves_between_devices(gpu):
    model, x = tied_model(wgpu_tensor).eval(), noise(wgpu_tensor, 4, 3)
    before = model(x)
    assert {each.device.type for each in model.cpu().state_dict().values()} == {"cpu"}
    assert_close(model(x.cpu()), before)
    assert all(each.is_cuda for each in (*model.cuda().parameters(), *model.buffers()))
    assert model.to_empty(device="cpu").first.weight.is_cpu


@like_torch
def test_state_dict_shares_storage_and_loads_in_place(torch):
    model, other = tied_model(torch), tied_model(torch)
    state, weight = model.state_dict(), other.first.weight
    state["first.bias"].fill_(3)
    report = other.load_state_dict(state)
    state["first.weight"].zero_()
    assert other.last.weight is weight and model.state_dict(keep_vars=True)["first.bias"] is model.first.bias
    return (
        list(state),
        model.first.bias,
        dict(other.state_dict()),
        repr(report),
        list(model.state_dict(prefix="m.")),
    )


@like_torch
def test_loading_reports_what_does_not_fit(torch):
    model = tied_model(torch)
    state = dict(model.state_dict()) | dict.fromkeys(("scratch", "first.extra", "third.bias"), torch.ones(2))
    del state["last.bias"], state["norm.num_batches_tracked"]
    missing, unexpected = model.load_state_dict(state, strict=False)
    with pytest.raises(RuntimeError, match=r"Missing key.*last\.bias"):
        model.load_state_dict(state)
    with pytest.raises(RuntimeError, match=r"size mismatch for first\.bias"):
        model.load_state_dict({"first.bias": torch.ones(4)}, strict=False)
    with pytest.raises(RuntimeError, match=r"first\.bias"):
        model.load_state_dict({"first.bias": [1, 2, 3]}, strict=False)
    return missing, unexpected


@like_torch
def test_assign_adopts_the_tensors(torch):
    layer = torch.nn.BatchNorm1d(2)
    layer.bias.requires_grad_(False)
    state = {
        name: value.clone().half() if value.ndim else value for name, value in layer.state_dict().items()
    }
    layer.load_state_dict(state, assign=True)
    state["weight"].fill_(5)
    assert isinstance(layer.weight, torch.nn.Parameter) and layer.running_var is state["running_var"]
    return layer.weight, layer.bias


@like_torch
def test_extra_state_and_checkpoint_hooks(torch):
    class Counter(torch.nn.Module):
        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state

    def rename_on_save(module, state, prefix, metadata):
        state[prefix + "count"] = state.pop(prefix + "_extra_state")

    def rename_on_load(module, state, prefix, *rest):
        state[prefix + "_extra_state"] = state.pop(prefix + "count") + 1

    model = torch.nn.Sequential(Counter())
    model[0].register_state_dict_pre_hook(lambda module, prefix, keep_vars: module.set_extra_state(7))
    model[0].register_state_dict_post_hook(rename_on_save)
    model[0].register_load_state_dict_pre_hook(rename_on_load)
    model.register_load_state_dict_post_hook(lambda module, keys: keys.unexpected_keys.clear())
    state = dict(model.state_dict(), stray=1)
    model.load_state_dict(state)
    return state, model[0].count


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_keep_ties_and_share_nothing(duplicate, device):
    model, x = tied_model(wgpu_tensor).append(wgpu_tensor.nn.MaxPool1d(1)).eval(), noise(wgpu_tensor, 4, 3)
    twin, before = duplicate(model), model(x)
    model.first.weight.data.zero_()
    assert type(twin.last.weight) is wgpu_tensor.nn.Parameter and twin.last.weight is twin.first.weight
    assert_close(twin(x), before)


@like_torch
def test_forward_hooks_replace_values_in_order(torch):
    layer, x = torch.nn.Identity(), torch.ones(1)
    handles = [
        layer.register_forward_pre_hook(lambda module, args: args[0] + 1),
        layer.register_forward_pre_hook(lambda module, args: (args[0] * 3,), prepend=True),
        layer.register_forward_pre_hook(
            lambda module, args, kwargs: ((), {"input": -args[0]}), with_kwargs=True
        ),
        layer.register_forward_hook(
            lambda module, args, kwargs, out: out * kwargs["input"], with_kwargs=True
        ),
        layer.register_forward_hook(lambda module, args, out: out - 5, prepend=True),
        layer.register_forward_hook(lambda module, args, out: None),
    ]
    outputs = [layer(x), layer.forward(x)]
    for handle in reversed(handles):
        handle.remove()
        handle.remove()
        outputs.append(layer(x))
    with torch.nn.modules.module.register_module_forward_hook(lambda module, args, out: out * 2):
        outputs.append(torch.nn.Sequential(layer)(x))
    return outputs, layer(x)


@like_torch
def test_always_call_hooks_survive_an_error(torch):
    layer, calls = torch.nn.Linear(2, 2), []
    layer.register_forward_hook(lambda module, args, out: calls.append("usual"))
    layer.register_forward_hook(lambda module, args, out: calls.append(out), always_call=True)
    return raised(lambda: layer(torch.ones(3))), calls


@pytest.mark.filterwarnings("ignore:Full backward hook")
@like_torch
def test_backward_hooks_see_and_replace_gradients(torch):
    class Pair(torch.nn.Module):
        def forward(self, a, factor, b):
            return a * b * factor, a.sin(), "label"

    def double_first(module, grad_input, grad_output):
        seen.append((grad_input, grad_output[0]))
        return grad_input[0] * 2, None, None

    first, pair, seen = seeded(torch, torch.nn.Linear(3, 3)), Pair(), []
    first.register_full_backward_hook(lambda module, *grads: seen.append(grads))
    pair.register_full_backward_pre_hook(lambda module, grads: (grads[0] + 1, *grads[1:]))
    pair.register_full_backward_hook(double_first)
    product, sine, _ = pair(first(noise(torch, 2, 3)), 3, noise(torch, 2, 3, seed=1))
    (product + sine).sum().backward()
    return seen, first.weight.grad


@like_torch
def test_sequences_of_modules(torch):
    nn, seen = torch.nn, []
    for chain in (nn.Sequential(nn.ReLU(), nn.Tanh()), nn.ModuleList([nn.ReLU(), nn.Tanh()])):
        chain.append(nn.SiLU()).extend([nn.SiLU(), nn.Mish()])
        chain.insert(1, nn.Sigmoid())
        chain[0] = nn.SELU()
        seen += [repr(chain), repr(chain[1:3]), repr(chain[-1]), repr(chain.pop(2))]
        del chain[:1]
        chain += chain[:1]
        seen += [repr(chain + chain), len(chain)]
    return seen, (nn.Sequential(nn.Tanh()) * 3)(torch.ones(1))


@like_torch
def test_dicts_and_lists_of_members(torch):
    nn = torch.nn
    modules = nn.ModuleDict({"b": nn.ReLU(), "a": nn.Linear(1, 1)})
    modules.update([("c", nn.Tanh())])
    modules.pop("b")
    listed = nn.ParameterList([torch.ones(1), "text"]).append(nn.Parameter(torch.ones(2)))
    keyed = nn.ParameterDict({"z": torch.ones(1), "y": torch.ones(2)})
    keyed.setdefault("x", torch.ones(3))
    del keyed["z"]
    whole = nn.ModuleList([modules, listed, keyed, keyed.copy()])
    return (
        list(whole.state_dict()),
        "a" in modules,
        repr(listed),
        list(listed[1:]),
        dict(keyed.items()),
        keyed.get("z"),
    )


@like_torch
def test_functional_call_swaps_and_restores(torch):
    model, x = tied_model(torch), noise(torch, 4, 3)
    call, weight, mean = torch.func.functional_call, noise(torch, 3, 3, seed=9), torch.zeros(3)
    outputs = [
        call(model, ({"first.weight": weight}, {"norm.running_mean": mean}), x),
        call(model.eval(), {"first.weight": weight}, (x,), tie_weights=False),
        torch.func.grad(lambda w: call(model, {"last.weight": w}, (), {"input": x}).sum())(weight),
    ]
    errors = [
        raised(lambda: call(model, {"first.weight": weight, "last.weight": -weight}, x)),
        raised(lambda: call(model, {"first.weight": weight}, x, strict=True)),
        raised(lambda: call(model, ({"scratch": mean}, {"scratch": mean}), x)),
        raised(lambda: call(model, {"first.weight": mean[:2]}, x)),
    ]
    assert isinstance(model.first.weight, torch.nn.Parameter) and model.last.weight is model.first.weight
    return outputs, errors, mean, dict(model.state_dict())


@like_torch
def test_an_ensemble_runs_under_vmap(torch):
    models, x = [tied_model(torch).eval() for _ in range(2)], noise(torch, 4, 3)
    torch.nn.init.eye_(models[1].first.weight)
    state = torch.func.stack_module_state(models)
    assert all(each.is_leaf for each in state[0].values())
    return state, torch.vmap(lambda *state: torch.func.functional_call(models[0], state, x))(*state)


def test_compiled_functions_follow_changes_to_a_module(gpu):
    nn, x = wgpu_tensor.nn, noise(wgpu_tensor, 4, 3)
    model = tied_model(wgpu_tensor).requires_grad_(False)
    compiled = wgpu_tensor.compile(lambda x: model(x))
    changes = [
        model.eval,
        lambda: setattr(model.last, "bias", nn.Parameter(wgpu_tensor.ones(3), requires_grad=False)),
        lambda: setattr(model.norm, "running_mean", wgpu_tensor.ones(3)),
        lambda: model.append(nn.Tanh()),
        lambda: model.register_forward_hook(lambda module, args, output: -output),
        lambda: model.pop(-1),
    ]
    for change in changes:
        for _ in range(4):
            compiled(x)
        change()
        assert_close(compiled(x), model(x))


def test_calls_that_change_nothing_leave_compiled_functions_alone(gpu):
    model, x = tied_model(wgpu_tensor).eval().requires_grad_(False), noise(wgpu_tensor, 4, 3)
    compiled = Watched(lambda x: model(x))
    for _ in range(4):
        compiled(x)
    with Counted() as counted:
        model.eval().to("cuda").float().load_state_dict(model.state_dict())
        wgpu_tensor.func.functional_call(model, {"first.bias": x[0]}, x)
        compiled(x)
    assert compiled.replayed and counted.dispatches
