"""Compares random programs with PyTorch, on the default device, until the time is up."""

import argparse
import itertools
import random
import sys
import time
from collections import Counter

from system.fuzz.author import write_program
from system.fuzz.judge import first_difference, report

import wgpu_tensor

PROGRESS_SECONDS = 30


def summary(counts):
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def main():
    parser = argparse.ArgumentParser(prog="python -m system.fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="0 runs one program")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="of the first program")
    options = parser.parse_args()
    on_gpu = wgpu_tensor.get_default_device().type != "cpu"
    adapter = wgpu_tensor.webgpu.get_device_properties().name if on_gpu else "NumPy"
    print(f"From seed {options.seed} on {adapter}")

    counts = Counter({"programs": 0, "statements": 0, "equal reads": 0, "close reads": 0, "failures": 0})
    start = reported = time.monotonic()
    for seed in itertools.count(options.seed):
        program = write_program(seed)
        counts["programs"] += 1
        if difference := first_difference(program, counts):
            counts["failures"] += 1
            print(f"\n# Seed {seed} fails.\n{report(program, difference)}\n", flush=True)
        now = time.monotonic()
        if now - start >= 60 * options.minutes:
            break
        if now - reported >= PROGRESS_SECONDS:
            reported = now
            print(f"{(now - start) / 60:.1f} min, at seed {seed}: {summary(counts)}", flush=True)
    print(summary(counts))
    return bool(counts["failures"])


if __name__ == "__main__":
    sys.exit(main())
