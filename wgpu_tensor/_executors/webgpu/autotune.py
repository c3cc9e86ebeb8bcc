"""Opt-in: times a few kernel variants for each large product, and remembers the best per adapter.

The candidates come from the registry of variants, so the conformance suite covers them all.
"""

from __future__ import annotations

import json
import os
import re
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._graph import dtypes, host
from ..._graph.host import Array
from ..._runtime.backend import ShaderError
from ..._runtime.gpu import Gpu
from ..._support.files import atomic_write, cache_root, system_cache_root
from .kernels.ir import Group, Value, View
from .kernels.lower import lower
from .kernels.tuning import Tuning, next_power_of_two, round_up
from .kernels.variants import PRODUCT_VARIANTS
from .planner.plan import Plan
from .trial import Operand, Trial

CACHE_VERSION = 1
DEFAULT = "default"
_PRODUCTS = ("matmul", "patch_matmul", "padded_patch_matmul", "quantized_matmul")
_LEAST_WORK = 1 << 20
_ROUNDS = 3
_SHORTEST_ROUND = 0.005  # seconds; a lone dispatch would mostly time the wait for it
_WORTHWHILE = 0.95  # of the default's time
_TOLERANCE = {4: 1e-4, 2: 2e-2}  # of the largest result, by its size in bytes


def _candidates(own: Tuning) -> dict[str, Tuning]:
    return {DEFAULT: own} | {name: replace(own, **changes) for name, changes in PRODUCT_VARIANTS.items()}


def _variant_named(stored: Any) -> str:
    """A stored name may have a space for its dash, and leave out a tile's 64 columns."""
    return re.sub(r"^staged-\d+$", r"\g<0>x64", str(stored).replace(" ", "-"))


def default_cache() -> Path:
    """A file that is in the system's cache folder serves until WGPU_TENSOR_CACHE has one."""
    own = cache_root() / "autotune.json"
    with suppress(OSError, RuntimeError):
        if not own.exists() and (stored := system_cache_root() / own.name).exists():
            return stored
    return own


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
        if anchor is None or anchor.op not in _PRODUCTS or group.twin is not None:
            return own
        if anchor.size * anchor.operands[0].layout.shape[-1] < _LEAST_WORK:
            return own
        problem, candidates = _describe(anchor), _candidates(own)
        if _variant_named(self._choices.get(problem)) not in candidates:
            self._remember(problem, _fastest(self._gpu, group, anchor, candidates))
        return candidates[_variant_named(self._choices[problem])]


def _stored_dtype(view: View) -> dtypes.dtype:
    """A widening cast is folded into the kernel, which then reads the narrow values."""
    return view.value.operands[0].value.dtype if _is_widening(view.value) else view.value.dtype


def _is_widening(value: Value) -> bool:
    return value.op == "copy" and value.operands[0].value.dtype.is_floating_point


def _describe(anchor: Value) -> str:
    """Sizes are rounded up, so that similar problems share a choice."""
    operands = [
        f"{_stored_dtype(view)._name}{list(map(next_power_of_two, view.layout.shape))}"
        + "T" * (view.layout.strides[-1] != 1)
        for view in anchor.operands
    ]
    return " ".join([str(anchor.primitive), *operands, *([str(anchor.attrs)] if anchor.attrs else [])])


def _fastest(gpu: Gpu, group: Group, anchor: Value, candidates: dict[str, Tuning]) -> str:
    assert anchor.primitive is not None
    random = np.random.default_rng(0)
    operands = [_random_operand(view, random) for view in anchor.operands]
    trial = Trial(gpu, anchor.primitive, anchor.attrs, anchor.dtype, anchor.shape, operands)
    seen, seconds = set(), {}
    expected: Array | None = None
    for name, tuning in candidates.items():
        kernels = tuple((each.source, each.grid) for each in lower(group, tuning))
        if kernels in seen:
            continue
        seen.add(kernels)
        try:
            plan = trial.plan(tuning)
        except ShaderError:
            continue
        result = host.decode(trial.run(plan), anchor.dtype)
        expected = result if expected is None else expected
        if np.abs(result - expected).max() <= _TOLERANCE[anchor.dtype.itemsize] * np.abs(expected).max():
            seconds[name] = _seconds(trial, plan) * (_WORTHWHILE if name == DEFAULT else 1)
    return min(seconds, key=seconds.__getitem__) if DEFAULT in seconds else DEFAULT


def _random_operand(view: View, random: np.random.Generator) -> Operand:
    """Laid out as the real one is."""
    offset = round_up(-view.layout.low, 4) + (not view.aligned)
    of, size = _stored_dtype(view), offset + view.layout.high + 1
    # Bytes below 32 make finite scales, wherever in a quantized block they fall.
    values = random.random(size, np.float32) * (2 if of.is_floating_point else 31) - of.is_floating_point
    return host.encode(values, of), of, view.layout, offset


def _seconds(trial: Trial, plan: Plan) -> float:
    times, best = 1, np.inf
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        trial.run(plan, times, count=1)
        best = min(best, (time.perf_counter() - start) / times)
        times = max(int(_SHORTEST_ROUND / best), 1)
    return best
