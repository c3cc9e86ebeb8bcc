"""Deals an epoch's batches out to workers, some ahead of need, and gives the results back in order."""

from __future__ import annotations

import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, Protocol

from ._worker import Outcome, Result, Task


class Workers(Protocol):
    count: int

    @property
    def is_closed(self) -> bool: ...

    def submit(self, worker: int, task: Task) -> None: ...

    def receive(self, deadline: float) -> Result | None:
        """The next result of any worker, or None once `time.monotonic()` has passed the deadline."""

    def close(self) -> None: ...


class Prefetcher(Iterator[Any]):
    """Iterates over the epoch that was last started. Unless `persistent`, the workers end with it."""

    def __init__(
        self, workers: Workers, prefetch_factor: int, timeout: float, in_order: bool, persistent: bool
    ) -> None:
        self.workers = workers
        self._prefetch_factor = prefetch_factor
        self._timeout = timeout
        self._in_order = in_order
        self._persistent = persistent
        self._numbers = itertools.count()  # across epochs, so that a late result is told from a new one
        self._epoch = 0

    def start_epoch(self, indices: Iterator[Any]) -> None:
        self._epoch += 1
        self._indices = indices
        self._active = set(range(self.workers.count))  # those whose streams have not ended
        self._turns = itertools.cycle(range(self.workers.count))
        self._assigned: dict[int, int] = {}  # the worker of each task that is still to be given back
        self._arrived: dict[int, Result] = {}
        self._submit_ahead()

    def __next__(self) -> Any:
        while self._assigned:
            if self.workers.is_closed:
                raise RuntimeError("This DataLoader's workers have stopped after an error. Iterate again.")
            number, outcome, value = self._next_result()
            worker = self._assigned.pop(number)
            if outcome is Outcome.END_OF_STREAM:
                self._active.discard(worker)
            self._submit_ahead()
            if outcome is Outcome.BATCH:
                return value
            if outcome is Outcome.ERROR:
                try:
                    raise value
                finally:
                    del value  # a cycle through the traceback would keep the workers alive
        if not self._persistent:
            self.workers.close()
        raise StopIteration

    def _submit_ahead(self) -> None:
        room = self._prefetch_factor * len(self._active) - len(self._assigned)
        for indices in itertools.islice(self._indices, max(room, 0)):
            worker, number = self._choose_worker(), next(self._numbers)
            self.workers.submit(worker, Task(number, self._epoch, indices))
            self._assigned[number] = worker

    def _choose_worker(self) -> int:
        if self._in_order:
            return next(each for each in self._turns if each in self._active)
        return min(self._active, key=Counter(self._assigned.values()).__getitem__)

    def _next_result(self) -> Result:
        deadline = time.monotonic() + (self._timeout or math.inf)
        while True:
            wanted = next(iter(self._assigned if self._in_order else self._arrived), None)
            if wanted in self._arrived:
                return self._arrived.pop(wanted)
            result = self.workers.receive(deadline)
            if result is None:
                self.workers.close()
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
            if result.number in self._assigned:
                self._arrived[result.number] = result
