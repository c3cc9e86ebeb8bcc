"""Makes an adapter plan as another would, so that it runs every kernel variant."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

from .._executors.webgpu.executor import GpuExecutor
from .._executors.webgpu.kernels.tuning import Tuning
from .._executors.webgpu.kernels.variants import VARIANTS

SMALL_BINDING_BYTES = 4096
# The adapter's own kernels, on tensors too large for one binding. Reports store it under this name.
CHUNKED = "windows"


@contextmanager
def reconfigured(
    executor: GpuExecutor, variants: Tuning | None = None, **limits: Any
) -> Iterator[GpuExecutor]:
    """Plans with other kernel variants or limits, and keeps pending work on its own side of the change."""
    before = executor.tuning, executor.gpu.limits
    executor.flush()
    executor.gpu.limits = replace(executor.gpu.limits, **limits)
    executor.configure(variants or executor.tuning)
    try:
        yield executor
    finally:
        try:
            executor.flush()
        finally:
            executor.gpu.limits = before[1]
            executor.configure(before[0])


def planning_as(executor: GpuExecutor, variant: str) -> AbstractContextManager[GpuExecutor]:
    limits = {"binding_bytes": SMALL_BINDING_BYTES} if variant == CHUNKED else {}
    return reconfigured(executor, VARIANTS.get(variant), **limits)
