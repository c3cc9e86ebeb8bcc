"""A seeded slice of the OpInfo sweep on the device "webgpu": what has passed must go on passing."""

import random

import pytest
import torch
from system.opinfo import recorded
from system.opinfo.on_device import check_on_device
from system.opinfo.scope import DEVICE_COLUMNS, IN_PLACE, VIEWS

import wgpu_tensor.pytorch  # noqa: F401
from wgpu_tensor._executors.registry import CPU
from wgpu_tensor.pytorch import _devices, _kernels

_, RECORDED = recorded.load(recorded.PYTORCH_DEVICE)
PAIRS = [(name, column) for name, row in RECORDED.items() for column in row if row[column] is True]
NUMPY_PAIRS = 500
GPU_PAIRS = 15  # each compiles shaders of its own


@pytest.fixture
def _numpy_behind_the_device(monkeypatch):
    monkeypatch.setattr(_devices, "_executor", lambda index: CPU)
    monkeypatch.setitem(_devices.DEVICES, CPU, torch.device("webgpu", 0))


@pytest.mark.usefixtures("_numpy_behind_the_device")
@pytest.mark.parametrize(("name", "column"), random.Random(0).sample(PAIRS, min(NUMPY_PAIRS, len(PAIRS))))
def test_a_sample_of_many_entries_with_numpy(name, column):
    assert check_on_device(name, column, most_samples=1)


@pytest.mark.parametrize(("name", "column"), random.Random(1).sample(PAIRS, min(GPU_PAIRS, len(PAIRS))))
def test_a_sample_of_some_entries_on_the_gpu(name, column):
    assert check_on_device(name, column, most_samples=1)


@pytest.mark.parametrize("column", DEVICE_COLUMNS)
def test_the_recorded_pass_rate_meets_its_target(column):
    passed, total = recorded.tally(RECORDED, column)
    assert passed >= DEVICE_COLUMNS[column] * total > 0


@pytest.mark.usefixtures("_numpy_behind_the_device")
@pytest.mark.parametrize(("name", "column"), [("exp", IN_PLACE), ("t", VIEWS)])
def test_a_lost_write_is_caught(name, column, monkeypatch):
    monkeypatch.setattr(_kernels, "_target", lambda value: _kernels.values_of(value).clone())
    with pytest.raises(AssertionError, match="Not equal"):
        check_on_device(name, column)


@pytest.mark.usefixtures("_numpy_behind_the_device")
@pytest.mark.parametrize(("name", "column"), [("linalg.svdvals", "float32"), ("renorm", "gradients")])
def test_an_op_on_the_cpu_is_caught(name, column):
    with pytest.raises(NotImplementedError, match="strict mode"):
        check_on_device(name, column)
