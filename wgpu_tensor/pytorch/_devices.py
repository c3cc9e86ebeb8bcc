"""Numbers our executors as PyTorch's devices. To it "webgpu" is "webgpu:0", so our default comes first."""

from __future__ import annotations

import functools

import torch

from .._executors import registry
from .._executors.interface import Executor
from .._ops.random.generator import Generator
from .._runtime import adapters

NAME = "webgpu"
DEVICES: dict[Executor, torch.device] = {}  # of the executors that have been used


def count() -> int:
    """WGPU_TENSOR_DEVICE=cpu gives one device, on which NumPy does the work."""
    return 1 if adapters.cpu_requested() else len(adapters.usable_adapters())


def executor_of(device: torch.device) -> Executor:
    return _executor(device.index or 0)


@functools.cache
def _executor(index: int) -> Executor:
    first = registry.CPU if adapters.cpu_requested() else registry.gpu_executor()
    if index >= count():
        raise RuntimeError(f"There is no device {NAME}:{index}. The last is {NAME}:{count() - 1}.")
    others = [each for each in range(count()) if each != first.device.index]
    executor = registry.gpu_executor(others[index - 1]) if index else first
    DEVICES[executor] = torch.device(NAME, index)
    return executor


@functools.cache
def default_generator() -> Generator:
    """One stream serves all the devices. It starts from PyTorch's seed, which may have been set already."""
    return Generator().manual_seed(torch.initial_seed())
