"""Keeps each library in a process of its own, and times them in turns, so a busy moment hits them alike."""

from __future__ import annotations

import importlib
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from answers import answer, check
from figures import OURS, TORCH_CPU, TORCH_CUDA, Row
from workloads import GROUPS, WORKLOADS, Outcome, Prepared

# Each library's module, and the arguments of its `Library`.
LIBRARIES = {
    OURS: ("on_torch", "wgpu_tensor"),
    "tinygrad": ("on_tinygrad",),
    "onnxruntime": ("on_onnxruntime",),
    TORCH_CPU: ("on_torch", "torch", "cpu"),
    TORCH_CUDA: ("on_torch", "torch", "cuda"),
}
# Unless a number of rounds is asked for, a slow workload stops early, for all the libraries at once.
_FEWEST_ROUNDS, _MOST_ROUNDS, _ENOUGH_MILLISECONDS = 2, 10, 4000

# The state of a library's process.
_library: Any = None
_prepared: Prepared | None = None


def _open(name: str) -> str:
    global _library
    module, *arguments = LIBRARIES[name]
    _library = importlib.import_module(module).Library(*arguments)
    return str(_library.description)


def _warm_up(workload: str) -> tuple[Outcome, str] | None:
    global _prepared
    _prepared = None  # frees the last workload's memory first
    _prepared = _library.prepare(WORKLOADS[workload])
    return _prepared and (_prepared.warmed_up(WORKLOADS[workload]), _prepared.note)


def _time_one_call() -> float:
    assert _prepared is not None
    began = time.perf_counter()
    _prepared.call()
    return 1000 * (time.perf_counter() - began)


def start(name: str) -> tuple[ProcessPoolExecutor, str]:
    """A library's process, and its version and adapter."""
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    try:
        return process, process.submit(_open, name).result()
    except BaseException:
        process.shutdown()
        raise


def report_failure(library: str, workload: str, error: Exception) -> None:
    print(f"{library} failed on {workload}: {error!r}", file=sys.stderr)


def measure(workload: str, processes: dict[str, ProcessPoolExecutor], rounds: int | None) -> Row:
    row = Row(workload, WORKLOADS[workload].description, "ms")
    want = answer(WORKLOADS[workload])
    times: dict[str, list[float]] = {}
    for name, process in processes.items():
        if name == TORCH_CPU and workload not in GROUPS["host"]:
            continue
        try:
            if warmed := process.submit(_warm_up, workload).result():
                outcome, note = warmed
                check(outcome, want)
                times[name] = []
                if note:
                    row.notes.append(f"{name} {note}")
        except Exception as error:
            report_failure(name, workload, error)
            row.figures[name] = None
    for done in range(rounds or _MOST_ROUNDS):
        if not rounds and done >= _FEWEST_ROUNDS and sum(map(sum, times.values())) > _ENOUGH_MILLISECONDS:
            break
        for name, own in times.items():
            own.append(processes[name].submit(_time_one_call).result())
    row.figures |= {name: min(own) for name, own in times.items()}
    return row
