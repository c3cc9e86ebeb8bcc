"""Makes an adapter plan as another would, so that it runs every kernel variant."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

from .._compiler.executor import GpuExecutor
from .._kernels import tuning
from .._kernels.tuning import Tuning

SMALL_BINDING_BYTES = 4096
TUNINGS = {
    "gpu": replace(tuning.GPU, subgroups=False, half_tiles=False, packed_dots=False),
    # These are the same as "gpu" on a device without the feature.
    "subgroups": tuning.GPU,
    "f16": tuning.GPU,
    "dot4": tuning.GPU,
    "tall": replace(tuning.GPU, staged_rows=8),
    # Small products then take the largest tile too.
    "swiftshader": replace(tuning.SWIFTSHADER, large_product=0),
    "lavapipe": replace(tuning.LAVAPIPE, large_product=0),
    # With so few threads to a workgroup, a small tensor needs more than 65,535 of them.
    "narrow": replace(tuning.LAVAPIPE, threads=1, busy_threads=1 << 20),
}
WINDOWS = "windows"  # the adapter's own kernels, on tensors too large for one binding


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
    limits = {"binding_bytes": SMALL_BINDING_BYTES} if variant == WINDOWS else {}
    return reconfigured(executor, TUNINGS.get(variant), **limits)
