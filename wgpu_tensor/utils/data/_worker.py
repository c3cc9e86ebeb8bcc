"""What a worker does with its tasks, whether or not it has a process of its own."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from ..._ops.random.generator import default_generator
from ._fetching import Fetcher


@dataclass(frozen=True)
class WorkerInfo:
    """Which worker is running. `dataset` is its own copy."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


class Task(NamedTuple):
    """A request for one batch."""

    number: int
    epoch: int
    indices: Any  # None for a stream


class Outcome(Enum):
    BATCH = auto()
    ERROR = auto()
    END_OF_STREAM = auto()


class Result(NamedTuple):
    number: int  # of its task
    outcome: Outcome
    value: Any = None  # the batch, or the exception


_running: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a DataLoader's worker, its `id`, `num_workers`, `seed` and copy of the `dataset`. Elsewhere None."""
    return _running


def set_worker_info(info: WorkerInfo | None) -> None:
    global _running
    _running = info


class Worker:
    def __init__(self, fetcher: Fetcher, id: int, num_workers: int, base_seed: int) -> None:
        self.info = WorkerInfo(id, num_workers, base_seed + id, fetcher.dataset)
        self._fetcher = fetcher
        self._init_error: Exception | None = None
        self._stream: Iterator[Any] = iter(())
        self._stream_epoch: int | None = None

    def start(self) -> None:
        """Seeds the global generators, and calls `worker_init_fn`. If that fails, so does every task."""
        set_worker_info(self.info)
        default_generator.manual_seed(self.info.seed)
        random.seed(self.info.seed)
        # Hashed, or NumPy and `random`, which share an algorithm, could give the same numbers.
        np.random.seed(np.random.SeedSequence(self.info.seed).generate_state(4))
        try:
            if self._fetcher.worker_init_fn is not None:
                self._fetcher.worker_init_fn(self.info.id)
        except Exception as error:
            self._init_error = error

    def run(self, task: Task) -> Result:
        if self._init_error is not None:
            return Result(task.number, Outcome.ERROR, self._init_error)
        try:
            if not self._fetcher.is_stream:
                return Result(task.number, Outcome.BATCH, self._fetcher.fetch(task.indices))
            if task.epoch != self._stream_epoch:
                self._stream_epoch, self._stream = task.epoch, iter(())  # it stays empty if this raises
                self._stream = self._fetcher.stream()
            for batch in self._stream:
                return Result(task.number, Outcome.BATCH, batch)
            self._stream = iter(())
            return Result(task.number, Outcome.END_OF_STREAM)
        except Exception as error:
            return Result(task.number, Outcome.ERROR, error)
