"""`torch.webgpu`: what `torch.cuda` is to CUDA."""

from __future__ import annotations

from .._executors import registry
from . import _devices, _on_host


def is_available() -> bool:
    """Whether there is an adapter, be it a software driver."""
    return _devices.count() > 0


def device_count() -> int:
    """The number of adapters. One GPU counts once for each backend that drives it."""
    return _devices.count()


def current_device() -> int:
    return 0


def is_initialized() -> bool:
    return bool(_devices.DEVICES)


def synchronize() -> None:
    """Runs all pending work, and waits for it."""
    for executor in registry.opened():
        executor.synchronize()


def manual_seed_all(seed: int) -> None:
    """Restarts the devices' random numbers. `torch.manual_seed` calls this."""
    _devices.default_generator().manual_seed(seed)


def set_strict(enabled: bool) -> None:
    """Makes an op that has no kernel raise NotImplementedError, rather than run on the CPU."""
    _on_host.is_strict = enabled


def _is_in_bad_fork() -> bool:
    return False
