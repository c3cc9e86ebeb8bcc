"""The most that the adapter does in a bare shader, and the time that importing us takes."""

from __future__ import annotations

import asyncio
import subprocess
import sys
from functools import partial

from figures import OURS, Row

from wgpu_tensor._benchmark.probes import COPY, MULTIPLY_ADD
from wgpu_tensor._benchmark.problem import Workload
from wgpu_tensor._benchmark.report import UNITS
from wgpu_tensor._benchmark.suite import time_probe

_ROUND_SECONDS = 0.6


def _probe(name: str, probe: Workload, rounds: int) -> Row:
    timing = asyncio.run(time_probe(probe, rounds * _ROUND_SECONDS))
    return Row(name, timing.size, UNITS[probe.bound], {OURS: timing.rate / 1e9})


def _import(rounds: int) -> Row:
    script = f"from time import perf_counter as now; began = now(); import {OURS}; print(now() - began)"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(rounds))
    return Row("import", "in a new process, NumPy included", "ms", {OURS: 1000 * seconds})


PROBES = {
    "fma": partial(_probe, "fma", MULTIPLY_ADD),
    "copy": partial(_probe, "copy", COPY),
    "import": _import,
}


def measure(name: str, rounds: int) -> list[Row]:
    return [PROBES[name](rounds)]
