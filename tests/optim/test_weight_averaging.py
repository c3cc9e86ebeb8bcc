"""`optim.swa_utils` against PyTorch's."""

import pickle

import pytest
from support.both_libraries import assert_matches_torch, assert_same, noise, work_of
from support.replays import Watched

import wgpu_tensor
from wgpu_tensor.optim import swa_utils


def in_place_mean(averages, currents, count):
    for average, current in zip(averages, currents, strict=True):
        average.add_((current - average) / (int(count) + 1))


RULES = {
    "default": lambda swa: {},
    "swa": lambda swa: {"avg_fn": swa.get_swa_avg_fn(), "use_buffers": True},
    "multi swa": lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()},
    "ema": lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.7), "device": "cpu"},
    "multi ema": lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.7), "use_buffers": True},
    "user's": lambda swa: {
        "avg_fn": lambda old, new, count: old + new / int(count) ** 0.5 * (1 / int(count))
    },
    "user's multi": lambda swa: {"multi_avg_fn": in_place_mean},
}


def model_of(lib):
    return lib.nn.Sequential(lib.nn.Linear(3, 3), lib.nn.BatchNorm1d(3))


def change(lib, model, seed):
    for number, param in enumerate(model.parameters()):
        param.data.copy_(lib.tensor(noise(10 * seed + number, *param.shape)))
    model(lib.tensor(noise(seed, 4, 3)))


@pytest.mark.parametrize("rule", RULES)
def test_averages(rule, device):
    def program(lib):
        model = model_of(lib)
        averaged = lib.optim.swa_utils.AveragedModel(model, **RULES[rule](lib.optim.swa_utils))
        for seed in range(4):
            change(lib, model, seed)
            averaged.update_parameters(model)
        return list(averaged.state_dict().items()), averaged.eval()(lib.ones(2, 3))

    assert_matches_torch(program)


@pytest.mark.parametrize("rule", ["default", "multi ema"])
def test_an_update_reads_nothing_and_is_replayed(rule, gpu):
    model = model_of(wgpu_tensor)
    eager = swa_utils.AveragedModel(model, **RULES[rule](swa_utils))
    replayed = pickle.loads(pickle.dumps(eager))
    update = Watched(lambda: replayed.update_parameters(model))
    for seed in range(6):
        change(wgpu_tensor, model, seed)
        assert work_of(lambda: eager.update_parameters(model))["read_backs"] == 0
        update()
    assert update.replayed
    assert_same(replayed.state_dict(), eager.state_dict())


def test_no_update_is_made_after_a_fault(gpu):
    model = model_of(wgpu_tensor)
    averaged = swa_utils.AveragedModel(model)
    before = [each.tolist() for each in averaged.state_dict().values()]
    change(wgpu_tensor, model, 0)
    picked = wgpu_tensor.ones(3)[wgpu_tensor.arange(4)]
    averaged.update_parameters(model)
    with pytest.raises(IndexError):
        picked.tolist()
    assert [each.tolist() for each in averaged.state_dict().values()] == before


def test_update_bn(device):
    def program(lib):
        model = model_of(lib)
        change(lib, model, 0)
        lib.optim.swa_utils.update_bn([(lib.tensor(noise(at, 4, 3)), None) for at in range(3)], model.eval())
        return dict(model.state_dict()), model.training, model[1].momentum

    assert_matches_torch(program)


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize("strategy", ["cos", "linear"])
@pytest.mark.parametrize("epochs", [0, 1, 5])
def test_swalr(strategy, epochs):
    def program(lib):
        groups = [{"params": lib.ones(1, device="cpu"), "lr": lr} for lr in (0.1, 0.02)]
        optimizer, rates = lib.optim.SGD(groups), []
        schedule = lib.optim.swa_utils.SWALR(optimizer, [0.01, 0.05], epochs, strategy)
        for step in range(8):
            rates.append(schedule.get_last_lr())
            if step in (2, 6):
                optimizer.param_groups[0]["lr"] *= 2
            schedule.step()
        saved = schedule.state_dict()
        saved.pop("_get_lr_called_within_step", None)  # only for a warning of PyTorch's
        return rates, saved, optimizer.state_dict()

    assert_matches_torch(program, rtol=1e-12, atol=0)


def test_bad_arguments():
    model = wgpu_tensor.nn.Linear(1, 1, device="cpu")
    with pytest.raises(ValueError, match="decay"):
        swa_utils.get_ema_multi_avg_fn(1.5)
    with pytest.raises(ValueError, match="anneal_strategy"):
        swa_utils.SWALR(wgpu_tensor.optim.SGD(model.parameters()), 0.1, anneal_strategy="step")
    with pytest.raises(ValueError, match="0 parameters"):
        swa_utils.AveragedModel(model).update_parameters(wgpu_tensor.nn.ReLU())
