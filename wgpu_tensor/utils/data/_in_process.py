"""Workers that take turns in the calling process, where it cannot start others, as in a browser."""

from __future__ import annotations

import copy
import dataclasses
import random
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._ops.random.generator import default_generator
from ._fetching import Fetcher
from ._reachable import reachable
from ._worker import Result, Task, Worker, get_worker_info, set_worker_info

_LARGEST_COPY_BYTES = 16 << 20  # a browser has little memory, so the workers share a larger array


class InProcessWorkers:
    """Each has its own copy of the dataset, and its own random streams. A task runs when it is waited for."""

    def __init__(self, fetcher: Fetcher, count: int, base_seed: int) -> None:
        self.count = count
        self.is_closed = False
        shared = {id(each): each for each in reachable(fetcher) if each.nbytes > _LARGEST_COPY_BYTES}
        self._workers = [Worker(_copied(fetcher, shared), each, count, base_seed) for each in range(count)]
        self._states = [_global_state()] * count
        self._tasks: deque[tuple[int, Task]] = deque()
        for number, worker in enumerate(self._workers):
            with self._turn_of(number):
                worker.start()

    def submit(self, worker: int, task: Task) -> None:
        if self._tasks and self._tasks[0][1].epoch != task.epoch:
            self._tasks.clear()
        self._tasks.append((worker, task))

    def receive(self, deadline: float) -> Result:
        worker, task = self._tasks[0]
        with self._turn_of(worker):
            result = self._workers[worker].run(task)
        self._tasks.popleft()
        return result

    def close(self) -> None:
        self.is_closed = True
        self._workers.clear()

    @contextmanager
    def _turn_of(self, worker: int) -> Iterator[None]:
        outside = _global_state()
        try:
            _set_global_state(*self._states[worker])
            yield
        finally:
            self._states[worker] = _global_state()
            _set_global_state(*outside)


def _copied(fetcher: Fetcher, shared: dict[int, Any]) -> Fetcher:
    try:
        return copy.deepcopy(fetcher, dict(shared))
    except (TypeError, RuntimeError):  # it holds an open file or the like, which forked workers share too
        return dataclasses.replace(fetcher, dataset=copy.copy(fetcher.dataset))


def _global_state() -> tuple[Any, ...]:
    return get_worker_info(), default_generator.get_state(), random.getstate(), np.random.get_state()


def _set_global_state(info: Any, ours: Any, pythons: Any, numpys: Any) -> None:
    set_worker_info(info)
    default_generator.set_state(ours)
    random.setstate(pythons)
    np.random.set_state(numpys)
