"""Decides, call by call, whether to trace a function, replay it, or just run it."""

from __future__ import annotations

import functools
import threading
import warnings
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, NamedTuple, TypeVar

from .._core.mode import MODE
from .._executors.interface import Executor
from .._executors.registry import executor_for
from .._executors.webgpu.executor import GpuExecutor
from .._support.debugging import is_debugging
from .calls import Call
from .guard import Guard
from .mentions import Mentions
from .reasons import NotReplayable
from .recording import Recording
from .stand_ins import Usage, copy_of_slice, is_slice, metadata_without_offset
from .tracing import Outcome, traced, traced_with_guard
from .watching import can_watch

_MOST_SIGNATURES = 32
_GRAPHS_KEPT = 4  # one signature may alternate among a few, as when gradients accumulate over two calls
_MOST_TRACES = 12  # with no replay between them
_MOST_FAILURES = 3  # traces in a row that could not be replayed
_CHANGES_TO_VARY = 2  # after this many changes, a float becomes a parameter of the plan

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Replay(NamedTuple):
    recording: Recording
    guard: Guard | None


@dataclass
class _History:
    """What the calls with one signature have done."""

    confirmed: deque[_Replay] = field(default_factory=lambda: deque(maxlen=_GRAPHS_KEPT))
    earlier: deque[Recording] = field(default_factory=lambda: deque(maxlen=_GRAPHS_KEPT))
    latest: Guard | None = None
    traces: int = 0
    failures: int = 0
    is_eager: bool = False


class _Floats:
    """Finds the floats that keep changing. An argument is known by its position, any other by its `Place`."""

    def __init__(self) -> None:
        self.varying: set[Hashable] = set()
        self._pinned: set[Hashable] = set()
        self._changes = Counter[Hashable]()
        self._arguments: dict[int, float] = {}

    def note_change(self, source: Hashable) -> None:
        self._changes[source] += 1
        if self._changes[source] >= _CHANGES_TO_VARY and source not in self._pinned:
            self.varying.add(source)

    def positions(self, leaves: Sequence[Any]) -> list[int]:
        floats = {at: each for at, each in enumerate(leaves) if type(each) is float}
        for at, each in floats.items():
            if self._arguments.get(at, each) != each:
                self.note_change(at)
        self._arguments = floats
        return [at for at in floats if at in self.varying]

    def pin(self, sources: Any) -> None:
        self._pinned.update(sources)
        self.varying -= self._pinned


class Compiled:
    """`is_pure` promises a function that reads no Python state that can change, and changes none."""

    def __init__(
        self, function: Callable[..., Any], executor: Executor | None = None, is_pure: bool = False
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._executor = executor  # for calls that pass no tensor
        self._mentions = None if is_pure else Mentions()
        self._histories: dict[Hashable, _History] = {}
        self._usages: dict[Hashable, Usage] = {}  # by signature without the storage offsets
        self._floats = _Floats()
        self._tracing = threading.Lock()
        self._has_warned = is_pure

    def __getstate__(self) -> dict[str, Any]:
        return {"_function": self._function}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Compiled.__init__(self, state["_function"])

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        mode = MODE.get()
        if mode.trace is not None or mode.level is not None or is_debugging():
            return self._function(*args, **kwargs)
        call = Call(args, kwargs)
        executor = call.tensors[0]._executor if call.tensors else self._executor or executor_for(None)
        if not isinstance(executor, GpuExecutor):
            return self._function(*args, **kwargs)

        positions = [] if self._mentions is None else self._floats.positions(call.leaves)
        floats = [call.leaves[at] for at in positions]
        slice_signature, slices = None, {}
        try:
            if any(map(is_slice, call.tensors)):
                slice_signature = call.signature(positions, metadata_without_offset)
                if (usage := self._usages.get(slice_signature)) and usage.holds(call.tensors, floats):
                    slice_signature, slices = None, usage.replaceable(call.leaves)
        except NotReplayable:
            pass  # `_call` raises it again, and handles it
        with call.replacing({at: copy_of_slice(each) for at, each in slices.items()}) as given:
            copied = {at: given.leaves[at]._cell.node for at in slices}
            try:
                return self._call(given, executor, positions, floats, slice_signature)
            finally:
                for at, node in copied.items():
                    if given.leaves[at]._cell.node is not node:  # it wrote to the copy after all
                        slices[at].copy_(given.leaves[at])

    def repeater(self, *args: Any) -> Callable[[], None] | None:
        """For a pure function that only writes: `Recording.repeater`, once this call is replayed."""
        call = Call(args, {})
        history = (
            None if self._mentions is not None or is_debugging() else self._histories.get(call.signature(()))
        )
        return (
            history.confirmed[0].recording.repeater(call.tensors) if history and history.confirmed else None
        )

    def _call(
        self,
        call: Call,
        executor: GpuExecutor,
        positions: list[int],
        floats: list[float],
        slice_signature: Hashable,
    ) -> Any:
        try:
            signature = call.signature(positions)
            history = self._history_for(signature)
        except NotReplayable as reason:
            history = _History()
            self._give_up(history, str(reason))
        if not history.is_eager and (replayed := _replayed(history, call, floats, executor)):
            return replayed[0]
        if history.is_eager or not can_watch() or self._tracing.locked():
            return self._function(*call.args, **call.kwargs)

        with self._tracing:
            changed = self._note_changes(history)
            if self._mentions is None:
                outcome = traced(
                    lambda: self._function(*call.args, **call.kwargs), call.tensors, executor, {}
                )
            else:
                outcome = traced_with_guard(
                    self._function, call, executor, self._mentions, positions, self._floats.varying
                )
            self._floats.pin(outcome.pinned)
            is_sound = not (outcome.eager_reason or outcome.pinned) and bool(
                outcome.guard or self._mentions is None
            )
            if reason_ := self._keep_or_reject(history, outcome, is_sound, changed):
                self._give_up(history, reason_)
            elif (
                slice_signature
                and is_sound
                and (slice_signature in self._usages or len(self._usages) < _MOST_SIGNATURES)
            ):
                usage = self._usages[slice_signature] = Usage.of(call, outcome)
                if usage.replaceable(call.leaves):  # later calls get copies, so this signature is done with
                    self._histories.pop(signature, None)
        return outcome.result

    def _history_for(self, signature: Hashable) -> _History:
        history = self._histories.get(signature)
        if history is None and len(self._histories) >= _MOST_SIGNATURES:
            raise NotReplayable(f"was called with more than {_MOST_SIGNATURES} shapes or Python values")
        return history or self._histories.setdefault(signature, _History())

    def _note_changes(self, history: _History) -> str:
        """Counts the floats that changed since the last trace. Returns the name of a changed fact, if any."""
        changes = history.latest.facts.changes() if history.latest else []
        for place in changes:
            if place.holder is not None and type(place.get()) is float:
                self._floats.note_change(place.identity)
        return changes[0].name if changes else ""

    def _keep_or_reject(
        self, history: _History, outcome: Outcome, is_sound: bool, changed: str
    ) -> str | None:
        """Keeps the recording if it may be replayed. Gives a reason to stop trying, if there is one."""
        history.traces += 1
        history.failures = history.failures + 1 if outcome.eager_reason else 0
        if outcome.is_permanent or history.failures >= _MOST_FAILURES:
            return outcome.eager_reason
        if history.traces > _MOST_TRACES:
            line = self._mentions and changed and self._mentions.line_of(changed)
            cause = f"reads `{changed}` at {line}, which keeps changing" if line else None
            return outcome.eager_reason or cause or "does something different on each call"
        recording, guard = outcome.recording, outcome.guard
        if recording is None or outcome.eager_reason:
            return None
        if guard is not None:
            history.latest = guard
            # Drop the guards that would keep alive lists and dicts which the function no longer reaches.
            kept = [
                each for each in history.confirmed if each.guard and each.guard.facts.is_within(guard.reached)
            ]
            history.confirmed = deque(kept, _GRAPHS_KEPT)
        if is_sound and any(map(recording.repeats, history.earlier)):
            recording.prepare()
            history.confirmed.appendleft(_Replay(recording, guard))
        else:
            history.earlier.appendleft(recording)
        return None

    def _give_up(self, history: _History, reason: str) -> None:
        history.is_eager = True
        history.confirmed.clear()
        history.earlier.clear()
        history.latest = None
        if not self._has_warned:
            self._has_warned = True
            name = getattr(self._function, "__name__", type(self._function).__name__)
            warnings.warn(f"compile: {name} runs eagerly, because it {reason}.", RuntimeWarning, stacklevel=4)


def _replayed(history: _History, call: Call, floats: list[float], executor: GpuExecutor) -> tuple[Any] | None:
    for recording, guard in tuple(history.confirmed):  # other threads may add to it
        values = floats if guard is None else guard.values(call.tensors, floats)
        if values is None:
            continue
        with executor.lock:
            if guard is not None:
                guard.numbers.values = values
            if replayed := recording.replay(call.tensors):
                history.traces = 0
                return replayed
    return None


def replayed_if_possible(function: _Function, executor: Executor) -> _Function:
    """`compile` with no guard and no warning, for our own functions of nothing but their arguments."""
    return Compiled(function, executor, is_pure=True)  # type: ignore[return-value]
