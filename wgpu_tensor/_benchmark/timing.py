"""Times a problem in long chains of calls, checks the last result, and finds the size worth timing."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from .._graph.host import Array
from .libraries import Library
from .operands import PERIOD
from .problem import Problem, Workload, check

_WARM_UP_CALLS = 3  # two that compile and record, and the first replay
_LEAST_CHAINS = 2
_LONGEST_CHAIN_SECONDS = 0.5
_LONGEST_CALL_SECONDS = 0.25  # far under a watchdog's 2 s, also where a larger size runs at a lower rate
_CALLS_IN_A_BUDGET = 16
_GROWTH = 32  # the most that one size's work exceeds the last one's
_LEAST_SHARE = 1 / 256  # of the limit, that a kernel is expected to reach
_SAMPLED_ROWS = 24


class Timing(NamedTuple):
    size: str
    work: int
    seconds: float  # for one call, in the fastest chain
    calls: int  # that were timed

    @property
    def rate(self) -> float:
        return self.work / self.seconds


async def time_problem(problem: Problem, library: Library, deadline: float) -> Timing:
    """Times chains until `deadline`, and two at the least. Raises WrongResult."""
    rng = np.random.default_rng(0)
    drawn = [operand.draw(rng) for operand in problem.operands]
    tensors = [library.upload(each) for each in drawn]
    for at, operand in enumerate(problem.operands):
        if operand.repeats:
            sources = np.arange(operand.shape[0], dtype=np.int64) % PERIOD
            tensors[at] = tensors[at].index_select(0, library.upload(sources))
    want = problem.answer(*(each.values(rows) for each, rows in zip(problem.operands, drawn, strict=True)))

    with library.launcher(problem.run) as launch:
        await _chain(library, lambda: launch(*tensors), _WARM_UP_CALLS)
        chain_seconds = min((deadline - perf_counter()) / 4, _LONGEST_CHAIN_SECONDS)
        best, length, lengths = math.inf, 1, list[int]()
        while len(lengths) < _LEAST_CHAINS or perf_counter() + length * best < deadline:
            began = perf_counter()
            result = await _chain(library, lambda: launch(*tensors), length)
            best = min(best, (perf_counter() - began) / length)
            lengths.append(length)
            length = max(int(chain_seconds / best), 1)

        rows = _sample(problem.operands[0].shape[0], rng)
        got = await library.download(result.index_select(problem.row_dim, library.upload(rows)))
        tensors.clear()  # so that the launcher can give their memory back
    check(got, want.take(rows % PERIOD, problem.row_dim), problem.tolerance)
    return Timing(problem.size, problem.work, best, sum(lengths))


def _sample(count: int, rng: np.random.Generator) -> Array:
    return np.unique([0, count - 1, *rng.integers(count, size=_SAMPLED_ROWS)]).astype(np.int64)


async def _chain(library: Library, launch: Callable[[], Any], length: int) -> Any:
    """Waits once, by reading one element of the last result."""
    for _ in range(length):
        result = launch()
    await library.download(result[(0,) * result.ndim])
    await asyncio.sleep(0)  # Ctrl-C arrives only while this task is suspended
    return result


async def time_workload(
    workload: Workload, seconds: float, most_bytes: int, limit: float | None = None
) -> tuple[Problem, Timing]:
    """Times the largest size that suits a budget of `seconds`, after short trials of smaller ones.

    The adapter's `limit` chooses only the first trial, since a kernel may fall far short of it.
    """
    library, deadline = Library(), perf_counter() + seconds
    call_seconds = min(seconds / _CALLS_IN_A_BUDGET, _LONGEST_CALL_SECONDS)
    problem = workload.largest((limit or 0) * call_seconds * _LEAST_SHARE, most_bytes)
    while problem is not workload.largest(math.inf, most_bytes):
        trial = await time_problem(problem, library, deadline=0)
        wanted = trial.rate * call_seconds
        larger = workload.largest(min(wanted, _GROWTH * problem.work), most_bytes)
        if larger.work <= problem.work:
            break
        problem = larger
        if wanted <= _GROWTH * trial.work / 4:  # the trial was long enough for its rate to hold
            break
    return problem, await time_problem(problem, library, deadline)
