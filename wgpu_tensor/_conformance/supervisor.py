"""Runs cases in another process, so that a driver that crashes or hangs costs only that one case."""

from __future__ import annotations

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Iterator, Sequence
from typing import Any

from .case import Case, Outcome
from .checking import check, is_usable
from .report import describe_adapter

_START_SECONDS = 120
_MOST_DEATHS_IN_A_ROW = 10


def _serve(connection: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor ends this process
    os.environ["WGPU_TENSOR_SELF_TEST"] = "0"  # which would refuse a faulty driver, or change its kernels
    try:
        connection.send(describe_adapter())
    except Exception as error:
        connection.send(str(error))
        return

    async def answer() -> None:
        while True:
            outcome = await check(connection.recv())
            connection.send((outcome, await is_usable(outcome)))

    try:
        asyncio.run(answer())
    except (EOFError, BrokenPipeError):
        return


class Supervisor:
    """A context manager. `adapter` describes what the cases run on."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.adapter = self._start()

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()

    def _start(self) -> dict[str, Any]:
        context = multiprocessing.get_context("spawn")  # a forked child cannot use a GPU
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        greeting = self._receive(_START_SECONDS)
        if isinstance(greeting, dict):
            return greeting
        self._stop()
        raise RuntimeError(
            greeting if isinstance(greeting, str) else f"The adapter did not open: {greeting.detail}."
        )

    def _stop(self) -> None:
        self._process.kill()
        self._process.join(_START_SECONDS)
        self._connection.close()

    def _receive(self, seconds: float) -> Any:
        """What the process sends, or else an `Outcome` that says why it did not."""
        try:
            if self._connection.poll(seconds):
                return self._connection.recv()
        except (EOFError, OSError):
            self._process.join(_START_SECONDS)
            return Outcome("crashed", detail=f"the process ended with status {self._process.exitcode}")
        return Outcome("hung", detail=f"no answer came in {seconds:g} s")

    def run(self, cases: Sequence[Case]) -> Iterator[Outcome]:
        """One outcome for each case."""
        deaths, reason = 0, ""
        for case in cases:
            if reason:
                yield Outcome("not run", detail=reason)
                continue
            self._connection.send(case)
            answer = self._receive(self._timeout)
            outcome, is_alive = (answer, False) if isinstance(answer, Outcome) else answer
            yield outcome
            deaths = 0 if is_alive else deaths + 1
            if deaths >= _MOST_DEATHS_IN_A_ROW:
                reason = f"the device was lost in {deaths} cases in a row"
            elif deaths:
                reason = self._restart()

    def _restart(self) -> str:
        """Returns what went wrong, if anything."""
        self._stop()
        try:
            # After a reset, a software driver may be the only one left.
            return "" if self._start() == self.adapter else "the adapter did not come back"
        except RuntimeError as error:
            return str(error)
