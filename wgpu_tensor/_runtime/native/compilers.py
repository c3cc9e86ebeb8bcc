"""Compiles shaders on all cores while the program goes on, and says so when a wait for them is long."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

_Result = TypeVar("_Result")

_MOST_THREADS = 8  # each may take some hundreds of MB
_QUIET_SECONDS = 2.0
_REFRESH_SECONDS = 0.25


class Compilers:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS), "wgpu_tensor compiler")
        # A first call waits many times, each too briefly to speak of, so close waits count as one.
        self._spell_began = self._spell_ended = 0.0

    def start(self, compile: Callable[..., _Result], *arguments: Any) -> Future[_Result]:
        try:
            return self._threads.submit(compile, *arguments)
        except RuntimeError:  # the interpreter is exiting, and takes no more jobs
            job = Future[_Result]()
            job.set_result(compile(*arguments))
            return job

    def wait(self, jobs: Sequence[Future[Any]]) -> None:
        """Progress goes to a terminal only, and is erased at the end."""
        unfinished = {each for each in jobs if not each.done()}
        if not unfinished:
            return
        if time.monotonic() - self._spell_ended > _QUIET_SECONDS:
            self._spell_began = time.monotonic()
        total, line = len(unfinished), ""
        while unfinished:
            if time.monotonic() - self._spell_began > _QUIET_SECONDS and _is_watched():
                line = f"Compiling shaders for this GPU: {total - len(unfinished)} of {total}"
                print(line, end="\r", file=sys.stderr, flush=True)
            unfinished = wait(unfinished, _REFRESH_SECONDS).not_done
        if line:
            print(" " * len(line), end="\r", file=sys.stderr, flush=True)
        self._spell_ended = time.monotonic()


def _is_watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
