"""Replays an eager step of a built-in optimizer, whose Python would otherwise outlast a GPU's work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .._core.mode import MODE
from .._executors.webgpu.executor import GpuExecutor
from .._graph.transactions import CURRENT
from .._runtime.backend import OutOfMemoryError
from .._support.debugging import is_debugging
from .._tensor import Tensor
from .backward import MOST_RESULT_BYTES
from .recording import Recording
from .tracing import traced

_MOST_TRACES = 8  # with no replay between them


class _Latest(NamedTuple):
    key: object
    recording: Recording | None = None
    traces: int = 0


_latest = WeakKeyDictionary[Any, _Latest]()


def run_or_replay(optimizer: Any, update: Callable[[], None], structure: Callable[[], Any]) -> None:
    """`update` must depend on nothing but `structure()`, the optimizer's tensors, and supplied scalars."""
    params = [each for group in optimizer.param_groups for each in group["params"] if each._grad is not None]
    mode, executor = MODE.get(), params[0]._executor if params else None
    is_plain = (
        mode.trace is None
        and mode.level is None
        and mode.autocast is None
        and CURRENT.get() is not None
        and not is_debugging()
    )
    if not (is_plain and isinstance(executor, GpuExecutor) and executor.plans_for_hardware):
        return update()
    key = executor.plan, structure(), _placement(params, optimizer.state)
    latest = _latest.get(optimizer, _Latest(None))
    if key != latest.key or latest.traces >= _MOST_TRACES:
        _latest[optimizer] = _Latest(key, None, latest.traces)
        return update()
    if latest.recording is not None:
        try:
            if latest.recording.replay(()):
                _latest[optimizer] = latest._replace(traces=0)
                return None
        except OutOfMemoryError:
            return update()  # which can go node by node
    if sum(each.numel() * each.element_size() for each in params) > MOST_RESULT_BYTES:
        return update()
    outcome = traced(partial(_with_own_gate, update), (), executor, {})
    recording = None if outcome.eager_reason else outcome.recording
    if recording is not None:
        recording.prepare()
    _latest[optimizer] = _Latest(key, recording, latest.traces + 1)
    return None


def _with_own_gate(update: Callable[[], None]) -> None:
    """The step's gate must be made within the trace, and not outlive it."""
    step = CURRENT.get()
    assert step is not None
    step.release()
    update()
    step.release()


def _placement(params: Sequence[Tensor], states: dict[Tensor, Any]) -> list[Any]:
    """Ids are enough: a recording notices for itself when a cell of its has gone, or a gradient changed."""
    found: list[Any] = []
    for param in params:
        state = states.get(param, {})
        found += state
        for each in (param, *state.values()):
            if isinstance(each, Tensor):
                found += id(each), id(each._cell), each._layout, each._offset
            else:
                found.append(repr(each))
    return found
