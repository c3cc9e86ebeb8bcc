"""PyTorch's wrapper for several GPUs in one process, which here uses one."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from ..._executors.registry import DeviceLike
from ..._runtime.adapters import usable_adapters
from ..modules.module import Module
from ._placement import moved_to

__all__ = ["DataParallel"]


class DataParallel(Module):
    """Runs the whole batch on the module's device, and warns if that leaves other GPUs idle."""

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module = module
        self.device_ids = list(range(len(usable_adapters())) if device_ids is None else device_ids)
        self.output_device = output_device
        self.dim = dim
        if len(self.device_ids) > 1:
            message = "DataParallel uses one GPU. For several, use DistributedDataParallel under mpiexec."
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        device = next((each.device for each in self.module.parameters()), None)
        args, kwargs = moved_to(device, (args, kwargs))
        return moved_to(self.output_device, self.module(*args, **kwargs))
