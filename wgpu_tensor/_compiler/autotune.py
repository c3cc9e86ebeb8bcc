"""Opt-in: times a few kernel variants for each large product, and remembers the best per adapter.

A candidate is a `Tuning`, so all of them are kernels that the tests and the conformance suite cover.
"""

from __future__ import annotations

import json
import os
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._files import atomic_write
from .._graph import dtypes, host, primitives
from .._graph.host import Array
from .._graph.node import Node
from .._kernels import tuning as tunings
from .._kernels.ir import Group, Value, View
from .._kernels.lower import lower
from .._kernels.tuning import Tuning, next_power_of_two, round_up
from .._runtime.backend import Range, ShaderError
from .._runtime.gpu import Gpu
from .._runtime.pool import Buffer, padded
from .build import build_plan
from .program import serialize

CACHE_VERSION = 1
DEFAULT = "default"
_PRODUCTS = (primitives.MATMUL, primitives.PATCH_MATMUL, primitives.QUANTIZED_MATMUL)
_LEAST_WORK = 1 << 20
_ROUNDS = 3
_SHORTEST_ROUND = 0.005  # seconds; a lone dispatch would mostly time the wait for it
_WORTHWHILE = 0.95  # of the default's time
_TOLERANCE = {4: 1e-4, 2: 2e-2}  # of the largest result, by its size in bytes


def _candidates(own: Tuning) -> dict[str, Tuning]:
    found = {
        DEFAULT: own,
        "staged 64": replace(own, cooperative=True, staged_rows=4),
        "staged 128": replace(own, cooperative=True, staged_rows=8),
        "unsplit": replace(own, busy_threads=1),
    }
    threads = (1, 8) if own.register_threads[0] == 1 else tunings.GPU.register_threads
    for rows, quads in ((4, 1), (8, 1), (8, 2), (16, 2)):
        tile = {"register_tile": (rows, quads), "register_threads": threads}
        found[f"registers {rows}x{4 * quads}"] = replace(own, cooperative=False, large_product=0, **tile)  # type: ignore[arg-type]
    return found


def default_cache() -> Path:
    try:
        from platformdirs import user_cache_path
    except ImportError:
        raise ImportError(
            "Autotuning needs a cache file. Name one, or install wgpu-tensor[autotune]."
        ) from None
    return user_cache_path("wgpu-tensor") / "autotune.json"


class Autotuner:
    def __init__(self, gpu: Gpu, cache: str | os.PathLike[str]) -> None:
        self._gpu = gpu
        self._path = Path(cache)
        self._adapter = f"{gpu.adapter} {gpu.adapter.driver}"
        self._choices = self._stored().get(self._adapter, {})

    def _stored(self) -> dict[str, dict[str, Any]]:
        """By adapter, then by problem. A cache that is damaged, or of another version, counts as empty."""
        try:
            stored = json.loads(self._path.read_bytes())
        except (OSError, ValueError, RecursionError):
            return {}
        match stored:
            case {"version": version, "adapters": dict(adapters)} if version == CACHE_VERSION:
                return {name: each for name, each in adapters.items() if isinstance(each, dict)}
        return {}

    def _remember(self, problem: str, choice: str) -> None:
        self._choices[problem] = choice
        adapters = self._stored()  # other processes may have added to it
        adapters[self._adapter] = adapters.get(self._adapter, {}) | self._choices
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path) as file:
                file.write(json.dumps({"version": CACHE_VERSION, "adapters": adapters}, indent=1).encode())
        except OSError as error:
            warnings.warn(f"The autotuner's choices were not saved: {error}", RuntimeWarning, stacklevel=1)

    def tuning_for(self, own: Tuning, group: Group) -> Tuning:
        anchor = group.anchor
        if anchor is None or anchor.primitive not in _PRODUCTS:
            return own
        if anchor.size * anchor.operands[0].layout.shape[-1] < _LEAST_WORK:
            return own
        problem, candidates = _describe(anchor), _candidates(own)
        if str(self._choices.get(problem)) not in candidates:
            self._remember(problem, _fastest(self._gpu, group, anchor, candidates))
        return candidates[self._choices[problem]]


def _stored_dtype(view: View) -> dtypes.dtype:
    """A widening cast is folded into the kernel, which then reads the narrow values."""
    return view.value.operands[0].value.dtype if _is_widening(view.value) else view.value.dtype


def _is_widening(value: Value) -> bool:
    return value.primitive is primitives.COPY and value.operands[0].value.dtype.is_floating_point


def _describe(anchor: Value) -> str:
    """Sizes are rounded up, so that similar problems share a choice."""
    operands = [
        f"{_stored_dtype(view)._name}{list(map(next_power_of_two, view.layout.shape))}"
        + "T" * (view.layout.strides[-1] != 1)
        for view in anchor.operands
    ]
    return " ".join([str(anchor.primitive), *operands, *([str(anchor.attrs)] if anchor.attrs else [])])


def _fastest(gpu: Gpu, group: Group, anchor: Value, candidates: dict[str, Tuning]) -> str:
    trial = _Trial(gpu, anchor)
    seen, seconds = set(), {}
    expected: Array | None = None
    for name, tuning in candidates.items():
        kernels = tuple((each.source, each.grid) for each in lower(group, tuning))
        if kernels in seen:
            continue
        seen.add(kernels)
        try:
            result, taken = trial.measure(tuning)
        except ShaderError:
            continue
        expected = result if expected is None else expected
        if np.abs(result - expected).max() <= _TOLERANCE[anchor.dtype.itemsize] * np.abs(expected).max():
            seconds[name] = taken * (_WORTHWHILE if name == DEFAULT else 1)
    return min(seconds, key=seconds.__getitem__) if DEFAULT in seconds else DEFAULT


class _Trial:
    """A product alone, on random operands that are laid out as the real ones are."""

    def __init__(self, gpu: Gpu, anchor: Value) -> None:
        self._gpu, self._anchor = gpu, anchor
        self._inputs: list[Buffer] = []
        sources, random = [], np.random.default_rng(0)
        for view in anchor.operands:
            offset = round_up(-view.layout.low, 4) + (not view.aligned)
            of, size = _stored_dtype(view), offset + view.layout.high + 1
            # Bytes below 32 make finite scales, wherever in a quantized block they fall.
            values = (
                random.random(size, np.float32) * (2 if of.is_floating_point else 31) - of.is_floating_point
            )
            self._inputs.append(gpu.pool.allocate(size * of.itemsize))
            gpu.upload(self._inputs[-1], host.encode(values, of).view(np.uint8).data)
            sources.append((Node.holding(self._inputs[-1], of, size), view.layout, offset))
        product = Node(
            anchor.primitive, tuple(sources), anchor.attrs, anchor.dtype, anchor.shape, anchor.size
        )
        self._result = product.pinned()
        self._program = serialize([product], gpu.limits.binding_bytes)

    def _run(self, plan: Any, times: int, size: int = 4) -> memoryview:
        for _ in range(times):
            (result,) = plan.run(self._inputs, self._program.integers, [])
        # Not a download, which would clear faults that the user's next read has to report.
        return self._gpu.backend.start_read([Range(result.handle, 0, size)]).wait()

    def measure(self, tuning: Tuning) -> tuple[Array, float]:
        """The result, and the seconds for one run."""
        plan, of = build_plan(self._program.key, self._gpu, lambda group: tuning), self._anchor.dtype
        data = self._run(plan, 1, padded(self._anchor.size * of.itemsize))
        times, best = 1, np.inf
        for _ in range(_ROUNDS):
            start = time.perf_counter()
            self._run(plan, times)
            best = min(best, (time.perf_counter() - start) / times)
            times = max(int(_SHORTEST_ROUND / best), 1)
        return host.decode(np.frombuffer(data, of._storage, self._anchor.size), of), best
