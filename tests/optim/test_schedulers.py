"""The learning-rate schedules against PyTorch's."""

import inspect

import pytest
import torch
from support.both_libraries import assert_matches_torch, assert_same

import wgpu_tensor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch", "ignore:.*scheduler.step")

SINGLE = [
    "LambdaLR(opt, [lambda epoch: 1 / (1 + epoch), lambda epoch: 0.9**epoch])",
    "MultiplicativeLR(opt, lambda epoch: 0.95)",
    "StepLR(opt, 3, 0.5)",
    "MultiStepLR(opt, [0, 2, 5, 5, 9])",
    "ConstantLR(opt, 0.25, 4)",
    "ConstantLR(opt, 0.25, 0)",
    "LinearLR(opt, 0.1, 0.8, 6)",
    "LinearLR(opt, 1.0, 0.0, 6)",
    "ExponentialLR(opt, 0.9)",
    "PolynomialLR(opt, 7, 2.0)",
    "CosineAnnealingLR(opt, 5, 0.01)",
    "CosineAnnealingWarmRestarts(opt, 3)",
    "CosineAnnealingWarmRestarts(opt, 2, 2, 0.001)",
    "CyclicLR(opt, 0.01, [0.1, 0.2], 3)",
    "CyclicLR(opt, 0.01, 0.1, 2, 5, 'triangular2')",
    "CyclicLR(opt, 0.01, 0.1, 4, mode='exp_range', gamma=0.9, cycle_momentum=False)",
    "CyclicLR(opt, 0.01, 0.1, 3, scale_fn=lambda x: 1 / (1 + x), scale_mode='iterations')",
    "OneCycleLR(opt, [0.1, 0.3], 20)",
    "OneCycleLR(opt, 0.1, epochs=4, steps_per_epoch=5, anneal_strategy='linear', three_phase=True)",
]
COMBINED = [
    "ChainedScheduler([LinearLR(opt, 0.1), ExponentialLR(opt, 0.9), CosineAnnealingLR(opt, 7)])",
    "SequentialLR(opt, [LinearLR(opt, 0.1, total_iters=3), CosineAnnealingLR(opt, 8)], [3])",
    "SequentialLR(opt, [ConstantLR(opt), StepLR(opt, 2), LambdaLR(opt, lambda epoch: 0.5**epoch)], [2, 9])",
    "SequentialLR(opt, [LinearLR(opt), CosineAnnealingWarmRestarts(opt, 4)], [5])",
    "SequentialLR(opt, [ChainedScheduler([ConstantLR(opt), ExponentialLR(opt, 0.9)]), StepLR(opt, 2)], [4])",
]
# PyTorch's own bookkeeping, which nothing needs in order to resume.
UNUSED_KEYS = {"_get_lr_called_within_step", "_is_initial", "_step_count"}


def build(lib, code, optimizer_name="SGD"):
    groups = [{"params": [lib.zeros(1, device="cpu")], "lr": lr} for lr in (0.1, 0.5)]
    opt = getattr(lib.optim, optimizer_name)(groups)
    return opt, eval(code, vars(lib.optim.lr_scheduler) | {"opt": opt})


def trajectory(optimizer, scheduler, steps):
    seen = []
    for _ in range(steps):
        seen.append((scheduler.get_last_lr(), optimizer.state_dict()["param_groups"]))
        optimizer.step()
        scheduler.step()
    return seen


def essentials(state):
    kept = {key: value for key, value in state.items() if key not in UNUSED_KEYS}
    return kept | {"_schedulers": [essentials(each) for each in state.get("_schedulers", ())]}


@pytest.mark.parametrize("name", wgpu_tensor.optim.lr_scheduler.__all__)
def test_signature(name):
    def outline(lib):
        parameters = inspect.signature(getattr(lib.optim.lr_scheduler, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert outline(wgpu_tensor) == outline(torch)


@pytest.mark.parametrize("optimizer_name", ["SGD", "Adam"])
@pytest.mark.parametrize("code", SINGLE + COMBINED)
def test_rates_momenta_and_state(code, optimizer_name):
    def program(lib):
        optimizer, scheduler = build(lib, code, optimizer_name)
        first = trajectory(optimizer, scheduler, 4)
        optimizer.param_groups[0]["lr"] *= 0.7
        return first, trajectory(optimizer, scheduler, 15), essentials(scheduler.state_dict())

    assert_matches_torch(program, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize(("first", "second"), [(wgpu_tensor, torch), (torch, wgpu_tensor)], ids=["out", "in"])
@pytest.mark.parametrize("code", SINGLE + COMBINED)
def test_the_other_library_resumes(code, first, second):
    optimizer, scheduler = build(first, code)
    trajectory(optimizer, scheduler, 4)
    resumed_optimizer, resumed = build(second, code)
    resumed_optimizer.load_state_dict(optimizer.state_dict())
    resumed.load_state_dict(scheduler.state_dict())
    assert_same(trajectory(resumed_optimizer, resumed, 12), trajectory(optimizer, scheduler, 12), 1e-9, 1e-15)


@pytest.mark.parametrize("steps", [3, 4, 5])
@pytest.mark.parametrize("code", SINGLE)
def test_resuming_by_last_epoch(code, steps):
    def program(lib):
        opt, scheduler = build(lib, code)
        trajectory(opt, scheduler, steps)
        again = eval(f"{code[:-1]}, last_epoch={steps - 1})", vars(lib.optim.lr_scheduler) | {"opt": opt})
        return trajectory(opt, again, 6)

    assert_matches_torch(program, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("code", SINGLE)
def test_jumping_to_an_epoch(code):
    def program(lib):
        _, scheduler = build(lib, code)
        epochs = [0.5, 2.25, 6.0, 13.9, 1] if "Restarts" in code else [1, 7, 3, 12]
        return [(scheduler.step(epoch), scheduler.get_last_lr(), scheduler.last_epoch) for epoch in epochs]

    assert_matches_torch(program, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize(
    "options",
    [
        "patience=1",
        "'max', 0.5, 0, cooldown=2",
        "patience=0, threshold=0.2, threshold_mode='abs', min_lr=[0.02, 0.0], eps=1e-3",
        "'max', patience=2, threshold=0.1",
    ],
)
def test_plateau(options, device):
    def program(lib):
        _, scheduler = build(lib, f"ReduceLROnPlateau(opt, {options})")
        metrics = lib.tensor([3, 2, 2, 1.9, 2.5, float("nan"), 1, 1, 1.05, 4, 4, 4.1, 0.9, 0.9, 0.9])
        return [(scheduler.step(metric), scheduler.state_dict()) for metric in metrics]

    assert_matches_torch(program, rtol=1e-9, atol=1e-15)


def test_a_subclass_schedules_a_tensor_rate(device):
    def program(lib):
        class Inverse(lib.optim.lr_scheduler.LRScheduler):
            def get_lr(self):
                return [base / (1 + self.last_epoch) for base in self.base_lrs]

        weight, lr = lib.ones(2), lib.tensor(0.5)
        optimizer = lib.optim.SGD([weight], lr)
        scheduler = Inverse(optimizer)
        weight.grad = lib.ones(2)
        for _ in range(3):
            optimizer.step()
            scheduler.step()
        return weight, lr

    assert_matches_torch(program)


@pytest.mark.parametrize(
    "code",
    [
        "StepLR(3, 3)",
        "StepLR(opt, 3, last_epoch=2)",
        "LambdaLR(opt, [abs])",
        "ConstantLR(opt, 2.0)",
        "LinearLR(opt, 0.0)",
        "CosineAnnealingWarmRestarts(opt, 0)",
        "CosineAnnealingWarmRestarts(opt, 2).step(-1)",
        "CyclicLR(opt, 0.1, 0.2, mode='square')",
        "OneCycleLR(opt, 0.1)",
        "OneCycleLR(opt, 0.1, 10, pct_start=2.0)",
        "OneCycleLR(opt, 0.1, 10).step(11)",
        "ReduceLROnPlateau(opt, factor=1.0)",
        "SequentialLR(opt, [StepLR(opt, 1)], [1])",
        "ChainedScheduler([ReduceLROnPlateau(opt)])",
    ],
)
def test_bad_arguments(code):
    with pytest.raises((TypeError, KeyError, ValueError)) as expected:
        build(torch, code)
    with pytest.raises(expected.type):
        build(wgpu_tensor, code)


def test_a_chain_starts_from_the_first_rates_at_its_milestone():
    chain = "ChainedScheduler([ConstantLR(opt, 0.5, 2), ExponentialLR(opt, 0.1)])"
    seen = trajectory(*build(wgpu_tensor, f"SequentialLR(opt, [StepLR(opt, 1), {chain}], [2])"), 5)
    assert [rates[0] for rates, _ in seen] == pytest.approx([0.1, 0.01, 0.05, 0.005, 0.001])
