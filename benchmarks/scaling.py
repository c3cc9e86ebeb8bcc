"""What ten times the work costs us, in time and in peak GPU memory."""

from __future__ import annotations

import gc
import timeit

import on_torch
from answers import answer, check
from figures import OURS, Row
from workloads import ADAM, Workload, chain, elementwise

from wgpu_tensor import webgpu


def _steps(count: int) -> Workload:
    description = f"{count} eager Adam steps"
    return ADAM._replace(description=description, replayed=False, warm_up_calls=1, repeats=count)


PAIRS = {
    "ten-times-elements": (elementwise((1024, 1024)), elementwise((10240, 1024))),
    "ten-times-ops": (chain(600), chain(6000)),
    "ten-times-steps": (_steps(3), _steps(30)),
}


def _cost(workload: Workload, rounds: int) -> tuple[float, int]:
    """The best call's seconds, and the most bytes that the workload holds, its inputs included."""
    gc.collect()
    bytes_before = webgpu.memory_allocated()
    prepared = on_torch.Library(OURS).prepare(workload)
    assert prepared is not None
    check(prepared.warmed_up(workload), answer(workload))
    webgpu.reset_peak_memory_stats()
    # Collecting garbage is a cost that could grow faster than the work, so it stays on.
    seconds = min(timeit.repeat(prepared.call, gc.enable, repeat=rounds, number=1))
    return seconds, webgpu.max_memory_allocated() - bytes_before


def measure(name: str, rounds: int) -> list[Row]:
    small, large = PAIRS[name]
    costs = zip(("time", "memory"), _cost(small, rounds), _cost(large, rounds), strict=True)
    return [
        Row(f"{name}-{cost}", f"from {small.description}", "ratio", {OURS: more / less})
        for cost, less, more in costs
    ]
