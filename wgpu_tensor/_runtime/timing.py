"""Times each dispatch with timestamp queries, for the profiler."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .backend import Backend, Command, Dispatch, PendingRead

_MOST_IN_ONE_SUBMIT = 2048  # a query set holds 4,096 timestamps


class Timed(NamedTuple):
    label: Any
    submitted_ns: int  # by the host's clock
    start_ns: float  # by the device's
    end_ns: float


class Timeline:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._batches: list[tuple[list[Any], int, PendingRead]] = []

    def submit(self, commands: Sequence[Command], labels: Iterator[Any]) -> None:
        """Takes one of `labels` for each dispatch."""
        for start in range(0, len(commands), _MOST_IN_ONE_SUBMIT):
            batch = commands[start : start + _MOST_IN_ONE_SUBMIT]
            own = [next(labels) for command in batch if isinstance(command, Dispatch)]
            if own:
                self._batches.append((own, time.perf_counter_ns(), self._backend.submit_timed(batch)))
            else:
                self._backend.submit(batch)

    def wait(self) -> list[Timed]:
        return self._unpack([read.wait() for _, _, read in self._batches])

    async def wait_async(self) -> list[Timed]:
        return self._unpack([await read.wait_async() for _, _, read in self._batches])

    def _unpack(self, answers: Sequence[memoryview]) -> list[Timed]:
        ticks = [answer.cast("B").cast("Q") for answer in answers]
        period = self._backend.tick_ns
        # Ticks count from power-on, which is too long ago for a float to keep nanoseconds.
        return [
            Timed(label, submitted, (start - ticks[0][0]) * period, (max(end, start) - ticks[0][0]) * period)
            for (labels, submitted, _), own in zip(self._batches, ticks, strict=True)
            for label, start, end in zip(labels, own[::2], own[1::2], strict=True)
        ]
