"""The most that the adapter does in a bare shader, and the time that importing us takes."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
from answers import check
from figures import OURS, Row
from workloads import Array

import wgpu_tensor as torch
from wgpu_tensor import Tensor, webgpu

_PASSES = 4  # in a round, each on the last one's result
_CHAINS, _LOOPS, _UNROLLED = 3, 128, 8  # independent chains of vec4 hide the latency of an fma
_DECAY = 0.999


def _best_seconds(kernel: Callable[[Tensor], Tensor], start: Array, want: Array, rounds: int) -> float:
    """Of one pass. An extra first round compiles the shader."""
    uploaded, seconds = torch.tensor(start), []
    for _ in range(1 + rounds):
        webgpu.synchronize()
        began, x = time.perf_counter(), uploaded
        for _ in range(_PASSES):
            x = kernel(x)
        last = x[-1].item()
        seconds.append(time.perf_counter() - began)
    check((last, x.numpy()), (want[-1], want))
    return min(seconds[1:]) / _PASSES


def _fma(rounds: int) -> Row:
    names = [f"chain{index}" for index in range(_CHAINS)]
    # Every lane starts from a value of its own, or the compiler would merge them.
    starts = [f"var {name} = x[i] + vec4f(0, 1, 2, 3) + {4 * index};" for index, name in enumerate(names)]
    links = [f"{name} = fma({name}, decay, shift);" for name in names] * _UNROLLED
    lanes, length = 4 * _CHAINS, _LOOPS * _UNROLLED
    kernel = webgpu.kernel(
        f"""fn element(i: u32) -> f32 {{
            let decay = vec4f(params.decay);
            let shift = 1 - decay;
            {" ".join(starts)}
            for (var turn = 0; turn < {_LOOPS}; turn++) {{ {" ".join(links)} }}
            return dot({" + ".join(names)}, vec4f(1)) / {lanes};
        }}""",
        ("x", "decay"),
    )
    want = start = np.random.default_rng(0).random(1 << 16, np.float32)
    for _ in range(_PASSES):
        want = 1 + (want + (lanes - 1) / 2 - 1) * _DECAY**length
    seconds = _best_seconds(lambda x: kernel(x, _DECAY), start, want, rounds)
    return Row("fma", "bare float32 fma", "GFLOP/s", {OURS: 2 * lanes * length * start.size / seconds / 1e9})


def _copy(rounds: int) -> Row:
    start = np.random.default_rng(0).random(1 << 24, np.float32)
    seconds = _best_seconds(webgpu.kernel("fn element(i: u32) -> f32 { return x[i]; }"), start, start, rounds)
    return Row("copy", "64 MiB, read and written", "GB/s", {OURS: 2 * start.nbytes / seconds / 1e9})


def _import(rounds: int) -> Row:
    script = f"from time import perf_counter as now; began = now(); import {OURS}; print(now() - began)"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(rounds))
    return Row("import", "in a new process, NumPy included", "ms", {OURS: 1000 * seconds})


PROBES = {"fma": _fma, "copy": _copy, "import": _import}


def measure(name: str, rounds: int) -> list[Row]:
    return [PROBES[name](rounds)]
