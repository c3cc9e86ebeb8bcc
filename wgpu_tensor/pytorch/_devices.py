"""Numbers our executors as PyTorch's devices. To it "webgpu" is "webgpu:0", so our default comes first."""

from __future__ import annotations

import functools
import threading
from typing import Any

import torch

from .._executors import registry
from .._executors.interface import Executor
from .._ops.random.generator import Generator
from .._runtime import adapters

NAME = "webgpu"
DEVICES: dict[Executor, torch.device] = {}  # of the executors that have been used
NAMES = {NAME}  # `wgpu-tensor run --pytorch` adds "cuda"


class _Current(threading.local):
    index = 0


current = _Current()


def meant(device: Any) -> Any:
    """For one of our names, the device in full. Anything else is given back as it is."""
    if isinstance(device, str):
        kind = device.partition(":")[0]
    elif isinstance(device, torch.device):
        kind = device.type
    else:
        return device
    if kind not in NAMES:
        return device
    index = torch.device(device).index
    return torch.device(NAME, current.index if index is None else index)


def index_of(device: torch.device | str | int | None) -> int:
    if device is None or isinstance(device, int):
        return current.index if device is None else device
    found = torch.device(meant(device))
    if found.type != NAME:
        raise ValueError(f"Expected a {NAME} device, but got: {device}")
    return found.index


def count() -> int:
    """WGPU_TENSOR_DEVICE=cpu gives one device, on which NumPy does the work."""
    return 1 if adapters.cpu_requested() else len(adapters.usable_adapters())


def executor_of(device: torch.device) -> Executor:
    return _executor(current.index if device.index is None else device.index)


@functools.cache
def _executor(index: int) -> Executor:
    first = registry.CPU if adapters.cpu_requested() else registry.gpu_executor()
    if not 0 <= index < count():
        raise RuntimeError(f"There is no device {NAME}:{index}. The last is {NAME}:{count() - 1}.")
    others = [each for each in range(count()) if each != first.device.index]
    executor = registry.gpu_executor(others[index - 1]) if index else first
    DEVICES[executor] = torch.device(NAME, index)
    return executor


@functools.cache
def default_generator() -> Generator:
    """One stream serves all the devices. It starts from PyTorch's seed, which may have been set already."""
    return Generator().manual_seed(torch.initial_seed())
