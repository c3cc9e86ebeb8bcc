"""Times wgpu_tensor beside other libraries in one run, and prints a Markdown table.

    pip install -r benchmarks/requirements.txt
    python benchmarks/compare.py [--workloads matmul gemv] [--libraries wgpu_tensor tinygrad] [--rounds 10]

Inputs are float32 and already on the device, and each library's replay is on. A call writes its result to
memory and reads back the result's sum of squares, or a training step's loss. Each library lives in its own
process, and they take turns, so that a busy moment on the machine hits them alike. A cell is the best round.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
from workloads import WARM_UP_CALLS, WORKLOADS, Array, Prepared

OURS = "wgpu_tensor"
PEERS = ("tinygrad", "onnxruntime")
CUDA = "torch-cuda"
# Each library's module, and the arguments of its `Library`.
LIBRARIES = {
    OURS: ("on_torch", "wgpu_tensor"),
    "tinygrad": ("on_tinygrad",),
    "onnxruntime": ("on_onnxruntime",),
    CUDA: ("on_torch", "torch"),
}
TOLERANCE = 1e-3

# The state of a library's process.
_library: Any = None
_prepared: Prepared | None = None


def _open(name: str) -> str:
    global _library
    module, *arguments = LIBRARIES[name]
    _library = importlib.import_module(module).Library(*arguments)
    return str(_library.description)


def _warm_up(workload: str) -> tuple[float, Array] | None:
    global _prepared
    _prepared = None  # frees the last workload's memory first
    _prepared = _library.prepare(WORKLOADS[workload])
    if _prepared is None:
        return None
    numbers = [_prepared.call() for _ in range(WARM_UP_CALLS)]
    return numbers[-1], _prepared.result()


def _time_one_call() -> float:
    assert _prepared is not None
    start = time.perf_counter()
    _prepared.call()
    return 1000 * (time.perf_counter() - start)


def check(got: tuple[float, Array], want: tuple[float, Array]) -> None:
    for ours, exact in zip(got, want, strict=True):
        error = np.linalg.norm(ours - exact) / np.linalg.norm(exact)
        if np.shape(ours) != np.shape(exact) or not error < TOLERANCE:
            raise ValueError(f"its result differs from NumPy's by {error:.1e}")


def measure(workload: str, processes: dict[str, ProcessPoolExecutor], rounds: int) -> dict[str, float | None]:
    """Milliseconds by library: None where it failed, and no entry where it lacks the workload."""
    answer = WORKLOADS[workload].answer()
    best: dict[str, float | None] = {}
    times: dict[str, list[float]] = {}
    for name, process in processes.items():
        try:
            outcome = process.submit(_warm_up, workload).result()
            if outcome is not None:
                check(outcome, answer)
                times[name] = []
        except Exception as error:
            print(f"{name} failed on {workload}: {error!r}", file=sys.stderr)
            best[name] = None
    for _ in range(rounds):
        for name, own in times.items():
            own.append(processes[name].submit(_time_one_call).result())
    return best | {name: min(own) for name, own in times.items()}


def print_row(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def cells_for(best: dict[str, float | None], names: Iterable[str]) -> list[str]:
    def figure(number: float | None) -> str:
        return "failed" if number is None else np.format_float_positional(number, 3, False, False, "-")

    ours = best.get(OURS)
    faster_peer = min(filter(None, map(best.get, PEERS)), default=None)
    ratio = f"{faster_peer / ours:.2f}x" if ours and faster_peer else ""
    return [*(figure(best[name]) if name in best else "" for name in names), ratio]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument(
        "--libraries", nargs="+", choices=LIBRARIES, help=f"default: all; {CUDA} where present"
    )
    parser.add_argument("--rounds", type=int, default=10, help="timed calls of each library (default: 10)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    with ExitStack() as stack:
        processes = {}
        for name in arguments.libraries or LIBRARIES:
            process = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            try:
                print(f"- {name} {process.submit(_open, name).result()}")
                processes[name] = process
            except Exception as error:
                if name != CUDA or arguments.libraries:
                    print(f"{name} did not start: {error}", file=sys.stderr)
                    return 1

        print(f"\nMilliseconds, best of {arguments.rounds}.\n")
        print_row(["workload", "shapes", *processes, "speed-up over the faster peer"])
        print_row(["---", "---", *["---:"] * (len(processes) + 1)])
        failed = False
        for workload in arguments.workloads:
            best = measure(workload, processes, arguments.rounds)
            print_row([workload, WORKLOADS[workload].description, *cells_for(best, processes)])
            failed = failed or None in best.values()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
