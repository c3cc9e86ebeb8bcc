"""Optimizers and schedulers keep all the digits of float64 parameters, while the default device is a GPU."""

import pytest
import torch
from support.both_libraries import assert_matches_torch, noise

import wgpu_tensor

SETTINGS = {
    "SGD": {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1},
    "Adam": {"amsgrad": True},
    "AdamW": {},
    "Adamax": {},
    "NAdam": {},
    "RAdam": {},
    "RMSprop": {"centered": True, "momentum": 0.3},
    "Adagrad": {"lr_decay": 0.1, "initial_accumulator_value": 0.1},
    "Adadelta": {},
    "LBFGS": {"max_iter": 2},
    "Muon": {},
}


@pytest.fixture(params=["float32", "float64"])
def default_dtype(request, gpu):
    for lib in (torch, wgpu_tensor):
        lib.set_default_dtype(getattr(lib, request.param))
    yield
    for lib in (torch, wgpu_tensor):
        lib.set_default_dtype(lib.float32)


@pytest.mark.parametrize("name", SETTINGS)
def test_steps_and_state(name, default_dtype):
    def program(lib):
        param = lib.tensor(noise(0, 2, 3), dtype=lib.float64, requires_grad=True)
        optimizer = getattr(lib.optim, name)([param], lr=0.1, **SETTINGS[name])
        schedule = lib.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)

        def closure():
            optimizer.zero_grad()
            loss = (param - 0.1).cosh().sum()
            loss.backward()
            return loss

        for _ in range(7):
            optimizer.step(closure)
            schedule.step()
        optimizer.state[param].pop("al", None)  # scratch space of PyTorch's LBFGS
        return param, optimizer.state_dict()

    assert_matches_torch(program, rtol=1e-11, atol=1e-13)
