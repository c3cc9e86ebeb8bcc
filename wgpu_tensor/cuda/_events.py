"""Times the work on the GPU with the host's clock."""

from __future__ import annotations

import time

from .._core import run_eagerly
from ..webgpu import synchronize


class Event:
    """A moment by which all earlier work has finished. Unlike CUDA's, `record` waits for it."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._seconds: float | None = None

    def record(self, stream: None = None) -> None:
        """Waits for the GPU, and notes the time."""
        run_eagerly("records an event")
        synchronize()
        self._seconds = time.perf_counter()

    def query(self) -> bool:
        """True: `record` has waited for the work already."""
        return True

    def synchronize(self) -> None:
        """Has nothing left to wait for."""

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to a later one."""
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("Both events must be recorded before the time between them is known.")
        return 1000 * (end_event._seconds - self._seconds)
