"""Starts a loader's worker processes, talks to them, and sees that none outlives its use."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import time
import weakref
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.context import BaseContext
from typing import Any

from ..._executors.registry import WORKER_PROCESS_NAME
from . import _worker_process
from ._fetching import Fetcher
from ._gpu_tensors import Lender
from ._worker import Outcome, Result, Task, Worker
from ._worker_process import POLL_SECONDS, STOP, StorageReply, StorageRequest

_GRACE_SECONDS = 2  # for a worker to finish its batch, before it is killed


def can_start_processes() -> bool:
    return not multiprocessing.current_process().daemon


def context_for(given: Any) -> Any:
    """The `multiprocessing` context for a loader's `multiprocessing_context`."""
    if isinstance(given, BaseContext):
        method = given.get_start_method()
    elif isinstance(given, str):
        method = given
    elif given is None:
        # Python 3.14 stopped forking by default, which lambdas and scripts with no main guard rely on.
        usual = "fork" if sys.platform == "linux" else "spawn"
        method = multiprocessing.get_start_method(allow_none=True) or usual
    else:
        raise TypeError(f"multiprocessing_context must be a context or a start method's name, not {given!r}")
    if method not in (methods := multiprocessing.get_all_start_methods()):
        raise ValueError(f"multiprocessing_context={method!r} is none of: {', '.join(methods)}.")
    # A fork server imports the script, and so could open the GPU before it forks.
    return multiprocessing.get_context("spawn" if method == "forkserver" else method)


class WorkerProcesses:
    def __init__(self, fetcher: Fetcher, count: int, base_seed: int, context: Any) -> None:
        self.count = count
        self._processes: list[Any] = []
        self._connections: list[Any] = []
        self._stop = weakref.finalize(self, _stop, self._processes, self._connections, os.getpid())
        self._lender = Lender(fetcher) if context.get_start_method() == "fork" else None
        inherited = self._lender.tensors if self._lender else []
        try:
            for number in range(count):
                self._start(context, Worker(fetcher, number, count, base_seed), inherited)
        except BaseException:
            self.close()
            raise
        finally:
            inherited.clear()

    def _start(self, context: Any, worker: Worker, inherited: list[Any]) -> None:
        ours, theirs = context.Pipe()
        name = f"{WORKER_PROCESS_NAME}-{worker.info.id}"
        process = context.Process(
            target=_worker_process.main, args=(worker, theirs, inherited), name=name, daemon=True
        )
        with theirs:
            process.start()
        self._processes.append(process)
        self._connections.append(ours)

    @property
    def is_closed(self) -> bool:
        return not self._stop.alive

    def close(self) -> None:
        self._stop()
        self._lender = None

    def submit(self, worker: int, task: Task) -> None:
        with suppress(ConnectionError):  # `receive` reports a worker's death
            self._connections[worker].send(task)

    def receive(self, deadline: float) -> Result | None:
        try:
            return self._receive(deadline)
        except BaseException:  # such as Ctrl-C, after which a pipe may hold half a message
            self.close()
            raise

    def _receive(self, deadline: float) -> Result | None:
        while True:
            ready = wait(self._connections, min(POLL_SECONDS, max(deadline - time.monotonic(), 0)))
            for worker, connection in enumerate(self._connections):
                if connection in ready:
                    if (result := self._take_message(worker)) is not None:
                        return result
                elif not self._processes[worker].is_alive():
                    raise self._death_of(worker)
            if not ready and time.monotonic() >= deadline:
                return None

    def _take_message(self, worker: int) -> Result | None:
        connection = self._connections[worker]
        try:
            message = connection.recv()
        except (EOFError, OSError):
            raise self._death_of(worker) from None
        if isinstance(message, StorageRequest):
            assert self._lender is not None
            reply = StorageReply(self._lender.read(message.key))
            with suppress(ConnectionError):
                connection.send(reply)
            return None
        if message.outcome is Outcome.ERROR:
            return message._replace(value=message.value.exception())
        return message

    def _death_of(self, worker: int) -> RuntimeError:
        process = self._processes[worker]
        process.join(_GRACE_SECONDS)
        code = process.exitcode or 0
        how = (
            f"was killed by signal {-code} ({signal.strsignal(-code)})"
            if code < 0
            else f"had exit code {code}"
        )
        return RuntimeError(
            f"DataLoader worker (pid {process.pid}) exited unexpectedly: it {how}. It may have printed the "
            "cause, or run out of memory. With num_workers=0, the dataset runs in this process."
        )


def _stop(processes: list[Any], connections: list[Any], owner_pid: int) -> None:
    if os.getpid() != owner_pid:  # a forked child's copy of the loader
        return
    try:
        for connection in connections:
            with suppress(OSError):
                connection.send(STOP)
        deadline = time.monotonic() + _GRACE_SECONDS
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
    finally:
        for process, connection in zip(processes, connections, strict=True):
            process.kill()
            process.join()
            connection.close()
        processes.clear()
