"""The optimizers against PyTorch's, on the samples of its `optim_db`."""

import copy
import gc
import importlib
import inspect
import pickle

import numpy as np
import pytest
import torch
from support.both_libraries import (
    assert_matches_torch,
    assert_same,
    batch,
    noise,
    small_model,
    train_step,
    work_of,
)
from torch.testing._internal.common_optimizers import OptimizerErrorEnum, optim_db

import wgpu_tensor
from wgpu_tensor import optim

INFOS = {info.optim_cls.__name__: info for info in optim_db if hasattr(optim, info.optim_cls.__name__)}
ELEMENTWISE = [name for name in INFOS if name not in ("LBFGS", "Muon")]


def samples(names):
    return [
        pytest.param(name, sample.kwargs, id=f"{name}-{sample.desc}")
        for name in names
        for sample in INFOS[name].optim_inputs_func(device="cpu")
    ]


def in_library(lib, value, seen):
    """`value` with its tensors copied to `lib`. One that appears twice still does."""
    if isinstance(value, torch.Tensor):
        return seen.setdefault(id(value), lib.tensor(value.tolist(), requires_grad=value.requires_grad))
    if isinstance(value, dict):
        return {key: in_library(lib, each, seen) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(in_library(lib, each, seen) for each in value)
    return value


def make(lib, name, params, kwargs):
    return getattr(lib.optim, name)(params, **in_library(lib, kwargs, {}))


def random_tensor(lib, seed, shape, dtype):
    values = noise(seed, *shape) + (1j * noise(seed + 500, *shape) if dtype == "complex64" else 0)
    return lib.tensor(values).to(getattr(lib, dtype))


def stepped(lib, name, kwargs, dtype="float32", steps=7):
    """Two groups, in which one parameter misses a step and one never has a gradient."""
    shapes = [(3, 5), (7,), (2,)]
    params = [random_tensor(lib, seed, shape, dtype).requires_grad_() for seed, shape in enumerate(shapes)]
    optimizer = make(lib, name, [{"params": params[0]}, {"params": params[1:], "lr": 0.03}], kwargs)
    for step in range(steps):
        params[0].grad = random_tensor(lib, 10 + step, shapes[0], dtype)
        params[1].grad = None if step == 1 else random_tensor(lib, 30 + step, shapes[1], dtype)
        optimizer.step()
    return {"params": params, "grads": [param.grad for param in params], "saved": optimizer.state_dict()}


def test_every_optimizer_has_samples():
    assert set(INFOS) == set(optim.__all__) - {"Optimizer", "lr_scheduler", "swa_utils"}


@pytest.mark.parametrize("name", INFOS)
def test_signature(name):
    def outline(lib):
        parameters = inspect.signature(getattr(lib.optim, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert outline(wgpu_tensor) == outline(torch)


@pytest.mark.parametrize(("name", "kwargs"), samples(ELEMENTWISE))
def test_steps_and_state(name, kwargs, device):
    assert_matches_torch(lambda lib: stepped(lib, name, kwargs))


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_complex_parameters(name, gpu):
    assert_matches_torch(lambda lib: stepped(lib, name, {"weight_decay": 0.1}, "complex64", steps=3))


@pytest.mark.parametrize(("dtype", "eps"), [("float16", 2**-10), ("bfloat16", 2**-7)])
@pytest.mark.parametrize(("name", "kwargs"), [("SGD", {"momentum": 0.9}), ("AdamW", {"eps": 1e-3})])
def test_half_parameters(name, kwargs, dtype, eps, gpu):
    # PyTorch rounds after every operation, and we only when storing.
    assert_matches_torch(lambda lib: stepped(lib, name, kwargs, dtype, steps=3), rtol=2 * eps, atol=2 * eps)


@pytest.mark.parametrize(("name", "kwargs"), samples(ELEMENTWISE))
def test_a_step_is_one_kernel_per_parameter_and_reads_nothing(name, kwargs, gpu):
    params = [wgpu_tensor.tensor(noise(size, size), requires_grad=True) for size in (15, 7)]
    optimizer = make(wgpu_tensor, name, params, kwargs)
    for param in params:
        param.grad = wgpu_tensor.tensor(noise(0, len(param)))
    optimizer.step()
    work = work_of(optimizer.step)
    assert (work["submits"], work["read_backs"]) == (1, 0)
    # A kernel binds the gradient, and the old and new value of the parameter and of each state.
    states = len(optimizer.state[params[0]].keys() - {"step", "mu_product"})
    fits = 3 + 2 * states <= gpu.gpu.limits.storage_buffers
    assert work["dispatches"] == 2 if fits else work["dispatches"] <= 2 * states


@pytest.mark.parametrize("name", INFOS)
def test_bad_arguments(name, device):
    for case in INFOS[name].optim_error_inputs_func(device="cpu", dtype=torch.float32):
        given = case.optimizer_error_input
        if case.error_on is OptimizerErrorEnum.STEP_ERROR:
            params = in_library(wgpu_tensor, given.params, {})
            for param in params:
                param.grad = wgpu_tensor.ones_like(param)
            optimizer = make(wgpu_tensor, name, params, given.kwargs)
            with pytest.raises(case.error_type, match=case.error_regex):
                optimizer.step()
            continue
        params = in_library(wgpu_tensor, [torch.ones(1)] if given.params is None else given.params, {})
        if given.kwargs.get("foreach"):
            # A limit of one of PyTorch's implementations. There is only one here, and it has none.
            make(wgpu_tensor, name, params, given.kwargs)
            continue
        expect = pytest.warns if issubclass(case.error_type, Warning) else pytest.raises
        with expect(case.error_type, match=case.error_regex):
            make(wgpu_tensor, name, params, given.kwargs)


def test_bad_parameters(device):
    weight = wgpu_tensor.ones(2, requires_grad=True)
    for params, error, message in [
        ([], ValueError, "empty"),
        ([weight * 2], ValueError, "non-leaf"),
        ([3.0], TypeError, "float"),
        ([{"params": {weight}}], TypeError, "list"),
    ]:
        with pytest.raises(error, match=message):
            optim.SGD(params)
    with pytest.raises(ValueError, match="nesterov"):
        optim.SGD([weight], nesterov=True)
    with pytest.raises(ValueError, match="learning rate"):
        optim.Adam([weight], lr=float("nan"))


def fit_with_lbfgs(lib, kwargs, steps=2):
    w, b = lib.zeros(3, 2, requires_grad=True), lib.zeros(2, requires_grad=True)
    unused = lib.ones(1, requires_grad=True)
    x, y = lib.tensor(noise(0, 9, 3)), lib.tensor(noise(1, 9, 2))
    optimizer = make(lib, "LBFGS", [w, unused, b], kwargs)

    def closure():
        optimizer.zero_grad()
        error = (x @ w + b - y).square()
        loss = (error + error.square()).mean()
        loss.backward()
        return loss

    losses = [optimizer.step(closure) for _ in range(steps)]
    return [w, b, unused, losses, optimizer.state[w]["n_iter"], optimizer.state[w]["func_evals"]]


@pytest.mark.parametrize(("name", "kwargs"), samples(["LBFGS"]))
def test_lbfgs(name, kwargs, device):
    # Each step divides by a difference of gradients, which magnifies their rounding.
    assert_matches_torch(lambda lib: fit_with_lbfgs(lib, kwargs | {"max_iter": 3}), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("lr", [1e-3, 1, 30])
@pytest.mark.parametrize("history_size", [2, 100])
def test_lbfgs_line_search_follows_torch_down_the_rosenbrock_valley(lr, history_size):
    def program(lib):
        point = lib.tensor([-1.2, 1.0, 0.3], dtype=lib.float64, device="cpu", requires_grad=True)
        optimizer = lib.optim.LBFGS(
            [point], lr, 8, 40, history_size=history_size, line_search_fn="strong_wolfe"
        )
        visited = []

        def closure():
            optimizer.zero_grad()
            visited.append(point.tolist())
            loss = (100 * (point[1:] - point[:-1] ** 2) ** 2 + (1 - point[:-1]) ** 2).sum()
            loss.backward()
            return loss

        optimizer.step(closure)
        optimizer.step(closure)
        return visited

    assert_matches_torch(program)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_resuming_from_state_gives_the_same_steps(name, device):
    def start():
        model = small_model(wgpu_tensor)
        return model, make(
            wgpu_tensor, name, model.named_parameters(), {"momentum": 0.9} if name == "SGD" else {}
        )

    (model, optimizer), (resumed, resumed_optimizer) = start(), start()
    optimizer.param_groups[0]["lr"] = 0.05
    train_step(model, optimizer, *batch(wgpu_tensor, 0))
    resumed.load_state_dict(model.state_dict())
    resumed_optimizer.load_state_dict(optimizer.state_dict())
    copies = copy.deepcopy((model, optimizer)), pickle.loads(pickle.dumps((model, optimizer)))
    train_step(model, optimizer, *batch(wgpu_tensor, 1))
    for other, other_optimizer in ((resumed, resumed_optimizer), *copies):
        train_step(other, other_optimizer, *batch(wgpu_tensor, 1))
        assert_same(other.state_dict(), model.state_dict(), 0, 0)
        assert_same(other_optimizer.state_dict(), optimizer.state_dict(), 0, 0)


def test_state_for_another_model_is_refused(device):
    model = small_model(wgpu_tensor)
    params = list(model.parameters())
    optimizer = optim.Adam(params)
    train_step(model, optimizer, *batch(wgpu_tensor, 0))
    for other, message in [
        (params[:2], "size of optimizer's group"),
        ([{"params": params[:2]}, {"params": params[2:]}], "number of parameter groups"),
        (params[::-1], "exp_avg.* has shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            optim.Adam(other).load_state_dict(optimizer.state_dict())


def test_a_subclass_with_a_closure_hooks_and_a_later_group(device):
    def program(lib):
        class SignOfAverage(lib.optim.Optimizer):
            def __init__(self, params):
                super().__init__(params, {"lr": 0.1})

            @lib.no_grad()
            def step(self, closure):
                with lib.enable_grad():
                    loss = closure()
                for group in self.param_groups:
                    for param in group["params"]:
                        state = self.state[param]
                        if not state:
                            state.update(step=0, average=lib.zeros_like(param))
                        state["step"] += 1
                        param.add_(state["average"].lerp_(param.grad, 0.3).sign(), alpha=-group["lr"])
                return loss

        model, (x, y), events = small_model(lib), batch(lib, 0), []
        optimizer = SignOfAverage(model[0].parameters())

        def closure():
            optimizer.zero_grad(set_to_none=False)
            loss = (model(x) - y).square().mean()
            loss.backward()
            return loss

        optimizer.register_step_post_hook(lambda *_: events.append("after"))
        with optimizer.register_step_pre_hook(lambda *_: events.append("before")):
            events.append(optimizer.step(closure))
        optimizer.add_param_group({"params": model[3].parameters(), "lr": 0.01})
        optimizer.register_state_dict_post_hook(lambda _, saved: saved | {"note": 1})
        optimizer.register_load_state_dict_pre_hook(lambda _, saved: events.append(saved["note"]))
        optimizer.load_state_dict(optimizer.state_dict())
        events.append(optimizer.step(closure))
        return events, optimizer.state_dict(), dict(model.state_dict()), repr(optimizer)

    assert_matches_torch(program)


def test_gradient_through_differentiable_steps(device):
    def program(lib):
        start, lr = lib.tensor(noise(0, 4), requires_grad=True), lib.tensor(0.1, requires_grad=True)
        weight = start.clone()
        optimizer = lib.optim.SGD([weight], lr, differentiable=True)
        weight.grad = start.sin()
        optimizer.step()
        return lib.autograd.grad(weight.square().sum(), (start, lr))

    assert_matches_torch(program)


@pytest.mark.long
def test_memory_is_flat_over_3000_steps(gpu):
    model, (x, y) = small_model(wgpu_tensor, dropout=0.1), batch(wgpu_tensor, 0)
    optimizer = optim.AdamW(model.parameters())
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, 3000)
    sizes = []
    for step in range(1, 3001):
        loss = train_step(model, optimizer, x, y)
        schedule.step()
        if step in (300, 3000):
            assert np.isfinite(loss.item())
            gc.collect()
            webgpu = wgpu_tensor.webgpu
            sizes.append((webgpu.memory_allocated(), webgpu.memory_reserved(), len(gc.get_objects())))
    assert sizes[1][:2] == sizes[0][:2]
    assert sizes[1][2] - sizes[0][2] < 100


@pytest.mark.parametrize("name", INFOS)
def test_each_is_at_pytorchs_module_path(name):
    path = getattr(torch.optim, name).__init__.__module__.replace("torch", "wgpu_tensor", 1)
    assert getattr(importlib.import_module(path), name) is getattr(optim, name)


def test_writes_to_the_given_groups_and_to_the_saved_state_reach_the_optimizer(device):
    def program(lib):
        param = lib.ones(2, requires_grad=True)
        param.grad, group = lib.ones(2), {"params": param}
        optimizer = lib.optim.SGD([group], lr=0.1, momentum=0.5)
        step = optimizer.step if lib is torch else lib.compile(lambda: optimizer.step())
        for _ in range(6):
            step()
            group["lr"] *= 2
        optimizer.state_dict()["state"][0]["momentum_buffer"] = lib.zeros(2)
        step()
        return param, group

    assert_matches_torch(program)
