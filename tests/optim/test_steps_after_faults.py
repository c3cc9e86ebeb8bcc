"""An optimizer makes no update between a fault on the GPU and the read-back that raises it."""

import copy
from functools import partial

import pytest

import wgpu_tensor as torch
from wgpu_tensor import nn, optim, webgpu
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor.nn import functional as F


class Handwritten(optim.Optimizer):
    """Writes in each way that there is: whole, in part, through `.data`, and by index."""

    def __init__(self, params):
        super().__init__(params, {})

    @torch.no_grad()
    def step(self, closure=None):
        if closure is not None:
            with torch.enable_grad():
                closure()
        for param in self.param_groups[0]["params"]:
            state = self.state[param]
            if not state:
                state["mean"] = torch.zeros_like(param)
            state["mean"].mul_(0.5).add_(param.grad)
            param.data.sub_(state["mean"], alpha=0.1)
            param[:1].mul_(0.5)
            param.index_add_(0, torch.arange(1, 2), -param.grad[1:2])


OPTIMIZERS = {
    "SGD": partial(optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.1),
    "damped SGD": partial(optim.SGD, lr=0.1, momentum=0.9, dampening=0.5),
    "AdamW": partial(optim.AdamW, lr=0.1, amsgrad=True),
    "NAdam": partial(optim.NAdam, lr=0.1),
    "Adagrad": partial(optim.Adagrad, lr=0.1, lr_decay=0.5),
    "handwritten": Handwritten,
}


class Training:
    def __init__(self, model, name, compiled=False):
        self.model = copy.deepcopy(model)
        self.optimizer = OPTIMIZERS[name](self.model.parameters())
        self.step = torch.compile(self._step) if compiled else self._step

    def _step(self, x, labels):
        self.optimizer.zero_grad()
        F.cross_entropy(self.model(x), labels).backward()  # nobody keeps the loss, or its check
        self.optimizer.step()

    def numbers(self):
        state = [each for own in self.optimizer.state.values() for each in own.values()]
        return [each.tolist() for each in (*self.model.parameters(), *state)]


def batch():
    return torch.randn(2, 4), torch.tensor([0, 2]) + 0, torch.tensor([0, 3]) + 0


@pytest.mark.parametrize("compiled, steps_before", [(False, 0), (False, 2), (True, 0), (True, 5)])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_goes_on_as_if_the_steps_from_a_bad_label_on_had_not_come(name, compiled, steps_before, gpu):
    model, (x, good, bad) = nn.Linear(4, 3), batch()
    hurt, spared = Training(model, name, compiled), Training(model, name, compiled)
    for run in (spared, hurt) * steps_before:
        run.step(x, good)
    hurt.step(x, bad)
    hurt.step(x, good)
    with pytest.raises(IndexError, match="cross_entropy"):
        webgpu.synchronize()
    assert hurt.model.weight.tolist() == spared.model.weight.tolist()
    for run in (hurt, spared) * 2:
        run.step(x, good)
    assert hurt.model.weight.tolist() != model.weight.tolist()
    torch.testing.assert_close(hurt.numbers(), spared.numbers(), rtol=1e-5, atol=1e-6)


def test_a_fault_in_a_closure_stops_its_step(gpu):
    run, (x, _, bad) = Training(nn.Linear(4, 3), "handwritten"), batch()
    before = run.numbers()
    run.optimizer.step(lambda: F.cross_entropy(run.model(x), bad).backward())
    with pytest.raises(IndexError):
        webgpu.synchronize()
    assert run.numbers()[:2] == before


def descent():
    param = torch.zeros(4, requires_grad=True)
    return param, optim.SGD([param], lr=1)


def test_a_check_that_could_be_fused_into_the_update_runs_before_it(gpu):
    (param, optimizer), table = descent(), torch.ones(3)
    param.grad = table[torch.arange(4)]
    optimizer.step()
    with pytest.raises(IndexError):
        webgpu.synchronize()
    assert param.tolist() == [0] * 4


def test_a_replay_is_stopped_by_a_fault_before_it_and_not_by_one_after_its_update(gpu):
    (param, optimizer), table = descent(), torch.ones(3)

    @torch.compile
    def step(grad, index):
        param.grad = grad.clone()
        optimizer.step()
        optimizer.zero_grad()
        return table[index]

    for _ in range(4):
        step(torch.ones(4), torch.arange(2))
    for grad, index in ((lambda: table[torch.arange(4)], 0), (lambda: torch.ones(4), 5)):
        step(grad(), torch.arange(2) + index)
        with pytest.raises(IndexError):
            webgpu.synchronize()
    assert param.tolist() == [-5] * 4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
def test_a_parameter_larger_than_a_binding_is_spared(dtype, small_bindings):
    param = torch.ones(small_bindings, dtype=dtype, requires_grad=True)
    param.grad = torch.ones_like(param)
    optimizer = optim.Adam([param], lr=0.5)
    quotient = torch.arange(2) // torch.arange(2)
    optimizer.step()
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        quotient.tolist()
    assert set(param.tolist()) == {1} and set(optimizer.state[param]["exp_avg"].tolist()) == {0}


@pytest.fixture
def eight_buffers(gpu):
    with reconfigured(gpu, storage_buffers=min(8, gpu.gpu.limits.storage_buffers)):
        yield


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_gated_updates_fit_the_default_number_of_buffers(name, eight_buffers):
    model, (x, labels, _) = nn.Linear(4, 3), batch()
    ours, expected = Training(model, name, compiled=True), Training(copy.deepcopy(model).cpu(), name)
    for _ in range(4):
        ours.step(x, labels)
        with torch.device("cpu"):
            expected.step(x.cpu(), labels.cpu())
    torch.testing.assert_close(ours.numbers(), expected.numbers(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW, optim.NAdam, optim.RAdam, optim.Adadelta])
def test_the_gate_is_one_dispatch_for_all_parameters_and_no_read_back(kind, gpu, eight_buffers):
    params = [torch.ones(8, requires_grad=True) for _ in range(10)]
    optimizer = kind(params)
    sum(each.sum() for each in params).backward()
    optimizer.step()

    def cost_of_a_step():
        before = webgpu.stats()["dispatches"], gpu.gpu.stats.read_backs
        optimizer.step()
        return webgpu.stats()["dispatches"] - before[0], gpu.gpu.stats.read_backs - before[1]

    webgpu.synchronize()
    plain, _ = cost_of_a_step()
    picked = torch.ones(3)[torch.arange(2)]
    gpu.flush()
    assert cost_of_a_step() == (plain + 1, 0)
    assert picked.tolist() == [1, 1]
