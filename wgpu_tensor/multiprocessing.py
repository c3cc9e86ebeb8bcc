"""Python's `multiprocessing`, and `spawn`, which runs a function in several processes and watches them.

Tensors pass between processes as copies.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "spawn",
    "start_processes",
]

_POLL_SECONDS = 0.25  # a pipe does not close with a process whose children have inherited it
_CLEAN_UP_SECONDS = 5  # for a process that has raised to exit by itself
_TERMINATE_SECONDS = 30  # for a process to act on SIGTERM, before it is killed


class ProcessException(Exception):
    """Process `error_index` of a `spawn`, whose id is `pid`, has failed."""

    def __init__(self, msg: str, error_index: int, error_pid: int, *details: Any) -> None:
        super().__init__(msg, error_index, error_pid, *details)  # all of them, so that it can be pickled
        self.msg = msg
        self.error_index = error_index
        self.pid = self.error_pid = error_pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """The function raised in process `error_index`. The message holds its traceback."""


class ProcessExitedException(ProcessException):
    """Process `error_index` exited with a code other than 0, or was ended by a signal."""

    def __init__(
        self, msg: str, error_index: int, error_pid: int, exit_code: int, signal_name: str | None = None
    ) -> None:
        super().__init__(msg, error_index, error_pid, exit_code, signal_name)
        self.exit_code = exit_code
        self.signal_name = signal_name


class ProcessContext:
    """The running `processes` of a `spawn` with `join=False`."""

    def __init__(self, processes: Sequence[Any], error_pipes: Sequence[Any]) -> None:
        self.processes = list(processes)
        self._running = dict(enumerate(error_pipes))

    def pids(self) -> list[int]:
        """The processes' ids, in order."""
        return [each.pid for each in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Waits for one more process to end, or for `timeout` seconds, and says whether all have.

        If one has failed, the rest get `grace_period` seconds, then are ended, and this raises.
        """
        wait = import_module("multiprocessing.connection").wait
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        before = len(self._running)
        while self._running:
            awaited = [*self._running.values(), *(self.processes[each].sentinel for each in self._running)]
            wait(awaited, min(_POLL_SECONDS, max(deadline - time.monotonic(), 0)))
            if (failure := self._collect()) is not None:
                self._end_all(grace_period)
                raise failure
            if len(self._running) < before or time.monotonic() >= deadline:
                break
        return not self._running

    def _collect(self) -> Exception | None:
        """Forgets the processes that have ended. Of several failures, it gives the likeliest cause."""
        from multiprocessing.connection import wait

        failures: list[tuple[float, Exception]] = []
        for index, pipe in list(self._running.items()):
            process, report = self.processes[index], None
            if process.is_alive() and not wait([pipe], 0):  # on Windows, `poll` raises for a closed pipe
                continue
            with suppress(EOFError, OSError):
                report = pipe.recv() if pipe.poll() else None
            del self._running[index]
            pipe.close()
            if report is not None:
                process.join(_CLEAN_UP_SECONDS)
                when, trace = report
                message = f"\n\n-- Process {index} terminated with the following error:\n{trace}"
                failures.append((when, ProcessRaisedException(message, index, process.pid)))
                continue
            process.join()
            if process.exitcode:
                failures.append((0, _exit_error(index, process)))
        return min(failures, key=lambda each: each[0])[1] if failures else None

    def _end_all(self, grace_period: float | None) -> None:
        self._wait_for_all(grace_period or 0)
        for process in self.processes:
            process.terminate()
        self._wait_for_all(_TERMINATE_SECONDS if grace_period is None else grace_period)
        for process in self.processes:
            process.kill()
            process.join()
        while self._running:
            self._running.popitem()[1].close()

    def _wait_for_all(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for process in self.processes:
            process.join(max(deadline - time.monotonic(), 0))


def _exit_error(index: int, process: Any) -> ProcessExitedException:
    code = process.exitcode
    name = {-each: each.name for each in signal.Signals}.get(code)
    how = f"exit code {code}" if name is None else f"signal {name}"
    return ProcessExitedException(f"process {index} terminated with {how}", index, process.pid, code, name)


def _run(fn: Callable[..., Any], index: int, args: Sequence[Any], error_pipe: Any) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # the parent has had the same Ctrl-C
    except Exception:
        error_pipe.send((time.time(), traceback.format_exc()))
        sys.exit(1)


def _end_with_parent() -> None:
    import_module("multiprocessing").parent_process().join()
    os.kill(os.getpid(), signal.SIGTERM)


def start_processes(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """`spawn`, with any start method. A forked process cannot use a GPU that its parent has opened."""
    if sys.platform == "emscripten":
        raise NotImplementedError("A browser cannot start processes.")
    context = import_module("multiprocessing").get_context(start_method)
    processes, pipes = [], []
    try:
        for index in range(nprocs):
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=_run, args=(fn, index, args, theirs), daemon=daemon)
            with theirs:
                process.start()
            processes.append(process)
            pipes.append(ours)
        running = ProcessContext(processes, pipes)
        while join and not running.join():
            pass
    except BaseException:
        ProcessContext(processes, pipes)._end_all(None)
        raise
    return None if join else running


def spawn(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Calls `fn(index, *args)` in each of `nprocs` new processes, and waits for them, unless `join` is False.

    If one fails, the rest are ended, and this raises ProcessRaisedException or ProcessExitedException. Each
    process imports the script, so call this under `if __name__ == "__main__":`.
    """
    return start_processes(fn, args, nprocs, join, daemon, start_method)


def __getattr__(name: str) -> Any:
    standard = import_module("multiprocessing")
    if name not in standard.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(standard, name)
