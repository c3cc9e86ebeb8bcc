"""Time per kernel, from the GPU's own timestamps.

with torch.profiler.profile() as profiler:
    model(x)
print(profiler.key_averages().table())
profiler.export_chrome_trace("trace.json")
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Self

from ._api.namespaces import publish
from ._executors import registry
from ._runtime.backend import TIMESTAMPS
from ._runtime.timing import Timed, Timeline
from ._support.files import atomic_write

__all__ = ["KernelEvent", "KernelEvents", "ProfilerActivity", "profile", "record_function"]

_active: list[profile] = []


class ProfilerActivity(Enum):
    """Accepted for PyTorch's sake. Kernels and `record_function` blocks are recorded whatever is chosen."""

    CPU = 0
    CUDA = 2


@dataclass(frozen=True)
class KernelEvent:
    """One dispatch, or the total of `count` of them. Times are in microseconds.

    `bytes` is the least that it had to read and write. `flops` counts two for each term of a product, and
    one for each element of any other op.
    """

    name: str
    kernel: str
    shape: tuple[int, ...] | None
    start: float
    device_time_total: float
    bytes: int
    flops: int
    count: int = 1

    @property
    def gigabytes_per_second(self) -> float:
        """The bytes read and written, over the time taken."""
        return self.bytes / self.device_time_total / 1e3 if self.device_time_total else 0.0

    @property
    def gigaflops(self) -> float:
        """The arithmetic done, in billions of operations a second."""
        return self.flops / self.device_time_total / 1e3 if self.device_time_total else 0.0


class KernelEvents(list[KernelEvent]):
    """The totals for each kernel, which `table` prints."""

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        """Sorted by `count`, `bytes` or `flops`, or else by time. A negative `row_limit` shows all."""
        key = sort_by if sort_by in ("count", "bytes", "flops") else "device_time_total"
        events = sorted(self, key=lambda each: -getattr(each, key))
        total = sum(each.device_time_total for each in events)
        rows = [["ops", "kernel", "shape", "calls", "ms", "%", "GB/s", "GFLOP/s"]]
        for each in events[:row_limit] if row_limit >= 0 else events:
            shape = "" if each.shape is None else "x".join(map(str, each.shape))
            share = 100 * each.device_time_total / (total or 1)
            rates = f"{each.gigabytes_per_second:.2f}", f"{each.gigaflops:.2f}"
            milliseconds = f"{each.device_time_total / 1e3:.3f}"
            rows.append(
                [each.name, each.kernel, shape, str(each.count), milliseconds, f"{share:.1f}", *rates]
            )
        rows.append(
            ["total", "", "", str(sum(each.count for each in events)), f"{total / 1e3:.3f}", "", "", ""]
        )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map("{:{}{}}".format, row, "<<<>>>>>", widths)).rstrip() for row in rows)


class profile:
    """Times the kernels of a `with` block, or of an `async with` block in a browser that cannot wait.

    Work that was pending before the block is left out, and work that is pending at its end is run. Each
    dispatch gets a pass of its own, so small ones are slower than usual. PyTorch's `activities`,
    `record_shapes`, `with_flops`, `with_stack` and `profile_memory` are accepted, and change nothing.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        with_stack: bool = False,
        profile_memory: bool = False,
        device: registry.DeviceLike = None,
    ) -> None:
        self._device = device
        self._on_trace_ready = on_trace_ready
        self._events: KernelEvents | None = None
        self._blocks: list[tuple[str, int, int]] = []  # each `record_function`, with its start and end

    def start(self) -> None:
        """Starts to record, as entering the `with` block does."""
        self._executor = registry.gpu_executor(registry.executor_for(self._device or "webgpu").device.index)
        gpu = self._executor.gpu
        if TIMESTAMPS not in gpu.limits.features:
            raise RuntimeError(
                f"The profiler needs timestamp queries. {gpu.adapter} has none, "
                "or WGPU_TENSOR_BASELINE hides them."
            )
        with gpu.lock:
            if gpu.timeline is not None:
                raise RuntimeError(f"{self._executor.device} is being profiled already.")
            self._executor.flush()
            gpu.timeline = self._timeline = Timeline(gpu.backend)
        self._events, self._blocks, self._started_ns = None, [], time.perf_counter_ns()
        _active.append(self)

    def step(self) -> None:
        """Starts the pending work, so that each step's kernels follow it in the trace."""
        self._executor.flush()

    def stop(self) -> None:
        """Stops recording, as leaving the `with` block does."""
        self._finish(self._detach().wait())

    def _detach(self) -> Timeline:
        _active.remove(self)
        with self._executor.gpu.lock:
            try:
                self._executor.flush()
            finally:
                self._executor.gpu.timeline = None
        return self._timeline

    def _finish(self, timings: Sequence[Timed]) -> None:
        # The two clocks are not linked. No kernel can have started before it was submitted.
        shift = max((each.submitted_ns - self._started_ns - each.start_ns for each in timings), default=0)
        self._events = KernelEvents()
        for launch, _, start, end in timings:
            name, kernel, shape, size, flops = launch.summary
            times = (start + shift) / 1e3, (end - start) / 1e3
            self._events.append(KernelEvent(name, kernel, shape, *times, size, flops))
        if self._on_trace_ready is not None:
            self._on_trace_ready(self)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *error: object) -> None:
        self._finish(await self._detach().wait_async())

    def events(self) -> KernelEvents:
        """Every dispatch, in order."""
        if self._events is None:
            raise RuntimeError("A profile has results only after its block has ended.")
        return self._events

    def key_averages(self, group_by_input_shape: bool = False) -> KernelEvents:
        """The totals for each kind of kernel, or for each kind and shape."""
        groups: dict[Any, list[KernelEvent]] = {}
        for each in self.events():
            groups.setdefault((each.name, each.kernel, group_by_input_shape and each.shape), []).append(each)
        return KernelEvents(map(_total, groups.values()))

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON for ui.perfetto.dev or chrome://tracing."""

        def span(thread: int, name: str, start: float, length: float, **details: Any) -> dict[str, Any]:
            return {
                "ph": "X",
                "pid": 0,
                "tid": thread,
                "name": name,
                "ts": start,
                "dur": length,
                "args": details,
            }

        events: list[dict[str, Any]] = [
            {"ph": "M", "pid": 0, "tid": thread, "name": "thread_name", "args": {"name": name}}
            for thread, name in enumerate(["Python", self._executor.gpu.adapter.name])
        ]
        for name, start, end in self._blocks:
            events.append(span(0, name, (start - self._started_ns) / 1e3, (end - start) / 1e3))
        for each in self.events():
            rates = {"GB/s": each.gigabytes_per_second, "GFLOP/s": each.gigaflops}
            events.append(
                span(
                    1,
                    each.name,
                    each.start,
                    each.device_time_total,
                    kernel=each.kernel,
                    shape=each.shape,
                    **rates,
                )
            )
        with atomic_write(path) as file:
            file.write(json.dumps({"traceEvents": events}).encode())


def _total(events: Sequence[KernelEvent]) -> KernelEvent:
    return replace(
        events[0],
        shape=events[0].shape if len({each.shape for each in events}) == 1 else None,
        device_time_total=sum(each.device_time_total for each in events),
        bytes=sum(each.bytes for each in events),
        flops=sum(each.flops for each in events),
        count=len(events),
    )


@contextmanager
def record_function(name: str) -> Iterator[None]:
    """Marks in the trace the time that Python spends in a block. Its kernels run later, at a flush."""
    start = time.perf_counter_ns()
    try:
        yield
    finally:
        for each in _active:
            each._blocks.append((name, start, time.perf_counter_ns()))


publish(globals())
