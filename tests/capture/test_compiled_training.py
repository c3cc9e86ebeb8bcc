"""`compile` of a whole training step gives the eager results, and replays where it should."""

import copy
import warnings
from contextlib import nullcontext

import pytest
from support.both_libraries import assert_same, batch, small_model, train_step
from support.replays import Watched

import wgpu_tensor as torch
from wgpu_tensor import optim
from wgpu_tensor.optim import lr_scheduler
from wgpu_tensor.utils.checkpoint import checkpoint

pytestmark = pytest.mark.usefixtures("gpu")
STEPS = 14

OPTIMIZERS = {
    "SGD": lambda params: optim.SGD(params, 0.05, momentum=0.9, weight_decay=0.01, nesterov=True),
    "Adam": lambda params: optim.Adam(params, 0.01, amsgrad=True),
    "AdamW": lambda params: optim.AdamW(params, 0.01),
    "RMSprop": lambda params: optim.RMSprop(params, momentum=0.5),
    "Adagrad": lambda params: optim.Adagrad(params, lr_decay=0.1),
    "Adadelta": optim.Adadelta,
    "Adamax": optim.Adamax,
    "NAdam": optim.NAdam,
    "RAdam": optim.RAdam,
}


class Plain(optim.Optimizer):
    """Reads its settings in Python, as users' optimizers do."""

    def __init__(self, params, decays=False):
        super().__init__(params, {"lr": 0.1})
        self.decays = decays

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for param in group["params"]:
                if self.decays:
                    self.state[param]["step"] = self.state[param].get("step", 0) + 1
                is_late = self.state[param].get("step", 0) > 8
                param.sub_(param.grad, alpha=group["lr"] / (10 if is_late else 1))


class Run:
    """A training loop. `inside` acts at the end of each step, and `between` after it."""

    def __init__(self, make_optimizer=OPTIMIZERS["AdamW"], make_schedule=None, inside=None, between=None):
        torch.manual_seed(0)
        self.model = small_model(torch, dropout=0.25)
        self.optimizer = make_optimizer(self.model.parameters())
        self.group = self.optimizer.param_groups[0]
        self.schedule = make_schedule and make_schedule(self.optimizer)
        self.inside, self.between = inside, between

    def step(self, x, y):
        loss = train_step(self.model, self.optimizer, x, y)
        if self.inside:
            self.inside(self)
        return loss

    def results(self, step):
        losses = []
        for number in range(STEPS):
            losses.append(step(*batch(torch, number)))
            if self.between:
                self.between(self, number)
        schedule = self.schedule and self.schedule.state_dict()
        return losses, self.model.state_dict(), self.optimizer.state_dict(), schedule, torch.rand(2)


def check(most_python_calls=6, eager_because=None, kind=Run, **options):
    eager = kind(**options)
    want = eager.results(eager.step)
    run = kind(**options)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.warns(RuntimeWarning, match=eager_because) if eager_because else nullcontext():
            got = run.results(compiled := Watched(run.step))
    assert_same(got, want)
    assert eager_because or compiled.runs <= most_python_calls


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_with_a_schedule_inside(name):
    check(
        make_optimizer=OPTIMIZERS[name],
        make_schedule=lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 10),
        inside=lambda run: run.schedule.step(),
    )


def warm_up_then_halve(optimizer):
    stages = [lr_scheduler.LinearLR(optimizer, 0.1), lr_scheduler.StepLR(optimizer, 2, 0.5)]
    return lr_scheduler.SequentialLR(optimizer, stages, [8])


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
@pytest.mark.parametrize(
    "make_schedule", [lambda opt: lr_scheduler.OneCycleLR(opt, 0.1, STEPS), warm_up_then_halve]
)
def test_schedules_inside_and_outside(name, make_schedule):
    options = {"make_optimizer": OPTIMIZERS[name], "make_schedule": make_schedule}
    check(inside=lambda run: run.schedule.step(), **options)
    check(between=lambda run, _: run.schedule.step(), **options)


def test_rate_assigned_between_steps():
    check(
        between=lambda run, number: run.group.update(lr=0.02 / (1 + number), weight_decay=0.1 + number / 50)
    )


def test_tensor_rate_written_inside():
    check(
        make_optimizer=lambda params: optim.Adam(params, torch.tensor(0.05)),
        inside=lambda run: run.group["lr"].mul_(0.8),
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda run: run.group.update(weight_decay=0.5),
        lambda run: run.group.update(maximize=True),
        lambda run: run.optimizer.state.clear(),
        lambda run: run.optimizer.state[run.model[0].bias].update(exp_avg=torch.ones(8)),
        lambda run: run.optimizer.load_state_dict(copy.deepcopy(run.optimizer.state_dict())),
        lambda run: train_step(run.model, run.optimizer, *batch(torch, 50)),
    ],
    ids=["decay on", "maximize", "state cleared", "state replaced", "state loaded", "eager step"],
)
def test_a_change_between_replays(change):
    check(11, make_optimizer=optim.Adam, between=lambda run, number: number == 6 and change(run))


def test_rate_assigned_inside_runs_eagerly():
    check(
        eager_because="changes `group`",
        inside=lambda run: run.group.update(lr=run.group["lr"] / 2),
    )


def test_a_users_optimizer_follows_its_settings_and_state():
    check(8, make_optimizer=Plain, between=lambda run, number: number == 7 and run.group.update(lr=0.01))
    check(
        eager_because="changes `state`",
        make_optimizer=lambda params: Plain(params, decays=True),
    )
    check(
        eager_because="schedules Plain",
        make_optimizer=Plain,
        make_schedule=lambda optimizer: lr_scheduler.StepLR(optimizer, 8),
        inside=lambda run: run.schedule.step(),
    )


def test_checkpointed_dropout_clipping_and_autocast():
    class Elaborate(Run):
        def step(self, x, y):
            with torch.autocast("cuda", torch.bfloat16):
                loss = (checkpoint(self.model, x) - y).square().mean()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
            self.optimizer.step()
            self.optimizer.zero_grad()
            return loss.detach()

    check(kind=Elaborate)


def test_loss_scaling_runs_eagerly():
    class Scaled(Run):
        def __init__(self):
            super().__init__()
            self.scaler = torch.GradScaler(growth_interval=3)

        def step(self, x, y):
            self.optimizer.zero_grad()
            self.scaler.scale((self.model(x) - y).square().mean()).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            return self.scaler.get_scale()

    check(eager_because="GradScaler", kind=Scaled)


def test_compiling_the_optimizer_alone():
    def results(wrap):
        run = Run()
        run.optimizer.step = wrap(run.optimizer.step)
        return run.results(run.step)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_same(results(torch.compile), results(lambda step: step))
