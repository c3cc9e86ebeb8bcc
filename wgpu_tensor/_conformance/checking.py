"""Runs one case on the adapter and on the NumPy device, and compares."""

from __future__ import annotations

import math
import traceback

import numpy as np

from .._core import read, read_async
from .._executors.registry import gpu_executor
from .._graph import host
from .._graph.host import Array
from .._support import pytree
from .._tensor import Tensor
from ..webgpu import empty_cache
from .accuracy import errors_in_ulp
from .case import Case, Outcome
from .operands import Operands
from .variants import planning_as

# Half types are worked out in float32, so a few roundings to 16 bits are all that they may lose.
_MOST_HALF_ULPS = 4


def evaluate(case: Case, device: str, widen: bool = False) -> list[Tensor]:
    names = Operands(case.dtype, device, widen).names()
    return pytree.flatten(eval(case.code, names))[0]


async def check(case: Case) -> Outcome:
    try:
        empty_cache()  # an idle buffer may still hold the right answer, from another variant of this case
        with planning_as(gpu_executor(), case.variant):
            results = evaluate(case, "webgpu")
            values = [host.decode(await read_async(each), each.dtype) for each in results]
    except Exception as error:
        if type(error).__name__ == case.raises:
            return Outcome("passed", 0)
        return Outcome("error", detail=" ".join("".join(traceback.format_exception_only(error)).split()))
    if case.raises:
        return Outcome("wrong", detail=f"{case.raises} was not raised")
    expected = evaluate(case, "cpu", widen=case.ulps > 0)
    outcomes = [_compare(case, *each) for each in zip(results, values, expected, strict=True)]
    return max(outcomes, key=lambda each: (each.status != "passed", each.worst_ulp or 0))


def _compare(case: Case, result: Tensor, got: Array, expected: Tensor) -> Outcome:
    if not result.is_cuda or result.shape != expected.shape:
        return Outcome("wrong", detail=f"got {result.shape} on {result.device}, expected {expected.shape}")
    want = host.decode(read(expected), expected.dtype)
    errors = errors_in_ulp(got, want, result.dtype, case.floor)
    allowed = min(case.ulps, _MOST_HALF_ULPS) if result.dtype.itemsize == 2 else case.ulps
    worst = float(errors.max(initial=0))
    measured = worst if math.isfinite(worst) else None
    if worst <= allowed:
        return Outcome("passed", measured)
    at = np.unravel_index(errors.argmax(), errors.shape)
    distance = "" if measured is None else f" ({worst:.3g} ULP, where {allowed:g} are allowed)"
    count = f"{np.count_nonzero(errors > allowed):,} of {errors.size:,} are wrong"
    where = list(map(int, at))
    return Outcome("wrong", measured, f"{count}; at {where} got {got[at]}, expected {want[at]}{distance}")


async def is_usable(last: Outcome) -> bool:
    """Whether the device still computes, after a case."""
    return last.status != "error" or (await check(Case("add", "probe", "noise(3) + 1"))).status == "passed"
