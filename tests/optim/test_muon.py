"""Muon against PyTorch's. `test_optimizers` checks its signature and its errors."""

import pytest
from support.both_libraries import assert_matches_torch, assert_same, noise, work_of
from support.replays import Watched

import wgpu_tensor
from wgpu_tensor import optim

SETTINGS = [
    {},
    {"nesterov": False, "momentum": 0.5, "adjust_lr_fn": "match_rms_adamw"},
    {"ns_coefficients": (2.0, -1.5, 0.5), "ns_steps": 2, "weight_decay": 0, "eps": 10.0},
]


def matrices(lib):
    return [lib.tensor(noise(0, *shape), requires_grad=True) for shape in ((3, 5), (5, 3))]


def stepped(lib, settings):
    params = matrices(lib)
    optimizer = lib.optim.Muon(params, lr=0.1, **settings)
    for step in range(3):
        for param in params:
            param.grad = lib.tensor(noise(1 + step, *param.shape))
        optimizer.step()
    return params, optimizer.state_dict()


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_steps_and_state(settings, device):
    assert_matches_torch(lambda lib: stepped(lib, settings))


def test_steps_on_the_gpu(gpu):
    # A driver's order of summing may tip a rounding to bfloat16, in each of three steps of size 0.1.
    assert_matches_torch(lambda lib: stepped(lib, {"ns_steps": 1}), atol=3 * 0.1 * 2**-7)


def test_a_step_reads_nothing_and_a_replay_follows_the_settings(gpu):
    def results(wrap):
        param = matrices(wgpu_tensor)[0]
        param.grad = wgpu_tensor.tensor(noise(1, 3, 5))
        optimizer = optim.Muon([param], lr=0.1, ns_steps=1)
        step = wrap(lambda: optimizer.step())
        for number in range(10):
            optimizer.param_groups[0].update(lr=0.1 / (1 + number), ns_steps=1 + number // 5)
            assert work_of(step)["read_backs"] == 0
        assert getattr(step, "replayed", True)
        return param, optimizer.state_dict()

    assert_same(results(Watched), results(lambda step: step))


def test_no_update_is_made_after_a_fault(gpu):
    param = matrices(wgpu_tensor)[0]
    before, optimizer = param.tolist(), optim.Muon([param], ns_steps=1)
    param.grad = wgpu_tensor.ones(2, 5)[wgpu_tensor.arange(3)]
    optimizer.step()
    with pytest.raises(IndexError):
        wgpu_tensor.webgpu.synchronize()
    assert param.tolist() == before and not optimizer.state[param]["momentum_buffer"].any()
