"""Runs the limits, then the workloads, in a budget of time. It is asynchronous so that a page can run it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from time import perf_counter

from .. import webgpu
from .kernels import KERNELS
from .language_model import time_decoding
from .libraries import PyTorch
from .probes import COPY, MULTIPLY_ADD
from .problem import Bound, Workload, WrongResult
from .report import Row, make_row
from .timing import Timing, time_problem, time_workload

DECODE_STEP = "decode-step"
NAMES = [*(each.name for each in KERNELS), DECODE_STEP]

_DECODE_SHARES = 5  # a kernel gets one share of the time
_LEAST_BYTES, _MOST_BYTES = 64 << 20, 1 << 30
_FAILURES = (WrongResult, RuntimeError, MemoryError)


def select(prefixes: Sequence[str]) -> list[str]:
    for prefix in prefixes:
        if not any(name.startswith(prefix) for name in NAMES):
            raise ValueError(f"No workload's name starts with {prefix!r}. They are: {', '.join(NAMES)}.")
    return [name for name in NAMES if name.startswith(tuple(prefixes) or "")]


def tensor_bytes(copy_rate: float) -> int:
    """The largest tensor: a millisecond of copying, since faster memory is larger and has larger caches."""
    wanted = min(max(int(copy_rate / 1000), _LEAST_BYTES), _MOST_BYTES)
    return min(wanted, webgpu.get_device_properties().max_binding_size)


async def time_probe(probe: Workload, seconds: float) -> Timing:
    if probe is not COPY:
        return (await time_workload(probe, seconds, tensor_bytes(0)))[1]
    # The first size may fit a cache, and its rate then calls for a larger one.
    _, timing = await time_workload(probe, seconds, tensor_bytes(0))
    if tensor_bytes(timing.rate) >= 2 * tensor_bytes(0):
        _, timing = await time_workload(probe, seconds, tensor_bytes(timing.rate), timing.rate)
    return timing


class _Budget:
    """Shares out the time that is left, so that a workload's overrun comes off the later ones."""

    def __init__(self, seconds: float, shares: int) -> None:
        self._deadline, self._shares = perf_counter() + seconds, shares
        self._least = seconds / shares / 2

    def take(self, shares: int = 1) -> float:
        each = max((self._deadline - perf_counter()) / self._shares, self._least)
        self._shares -= shares
        return each * shares


async def run(names: Sequence[str], seconds: float, pytorch: PyTorch | None = None) -> AsyncIterator[Row]:
    """A row for each limit, then for each workload. A failure costs only its own row."""
    kernels = [each for each in KERNELS if each.name in names]
    budget = _Budget(seconds, 2 + len(kernels) + _DECODE_SHARES * (DECODE_STEP in names))
    limits: dict[Bound, float] = {}
    outcome: Timing | str
    for probe in (MULTIPLY_ADD, COPY):
        try:
            outcome = await time_probe(probe, budget.take())
            limits[probe.bound] = outcome.rate
        except _FAILURES as error:
            outcome = _cause(error)
        yield make_row(probe.name, probe.bound, outcome)

    most_bytes = tensor_bytes(limits.get("memory", 0))
    for kernel in kernels:
        yield await _kernel_row(kernel, budget.take(), most_bytes, limits.get(kernel.bound), pytorch)

    if DECODE_STEP in names:
        try:
            outcome = await time_decoding(budget.take(_DECODE_SHARES))
        except _FAILURES as error:
            outcome = _cause(error)
        yield make_row(DECODE_STEP, "memory", outcome, limits.get("memory"))


async def _kernel_row(
    kernel: Workload, seconds: float, most_bytes: int, limit: float | None, pytorch: PyTorch | None
) -> Row:
    if any(each.is_packed for each in kernel.ladder[0].operands):
        pytorch = None  # PyTorch has no such formats
    peer_seconds = seconds / 3 if pytorch else 0
    try:
        problem, ours = await time_workload(kernel, seconds - peer_seconds, most_bytes, limit)
    except _FAILURES as error:
        return make_row(kernel.name, kernel.bound, _cause(error))
    if pytorch is None:
        return make_row(kernel.name, kernel.bound, ours, limit)
    theirs: Timing | str
    try:
        theirs = await time_problem(problem, pytorch, perf_counter() + peer_seconds)
    except _FAILURES as error:
        theirs = _cause(error)
    return make_row(kernel.name, kernel.bound, ours, limit, theirs)


def _cause(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
