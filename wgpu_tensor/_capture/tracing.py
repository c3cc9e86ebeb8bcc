"""Runs a call's Python once, and finds out whether a replay would do the same."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakSet

from .._core.autograd.tape import next_sequence
from .._core.mode import MODE, changed_mode
from .._core.trace import DISTURBED, Trace
from .._core.varying import VaryingNumbers
from .._executors.registry import DeviceLike, executor_for
from .._executors.webgpu.executor import GpuExecutor
from .._executors.webgpu.planner.program import serialize
from .._graph.node import Cell
from .._runtime.interrupts import uninterrupted
from .._support import pytree
from .._support.debugging import is_debugging
from .._tensor import Tensor
from .calls import Call
from .facts import Place
from .guard import Guard, overlap
from .mentions import Mentions
from .reasons import NotReplayable
from .recording import Recording
from .survey import Survey
from .watching import Watch, where


class Outcome(NamedTuple):
    result: Any
    recording: Recording | None = None
    guard: Guard | None = None  # None if the call ran code that the survey did not cover
    eager_reason: str | None = None  # completes the warning "f runs eagerly, because it ..."
    is_permanent: bool = False  # the reason is sure to recur, unlike a first call's lazy setup
    written: Collection[Cell] = ()
    addressed: Collection[Cell] = ()  # the cells whose storage offsets the call depended on
    pinned: Collection[Hashable] = ()  # the floats that it specialized on, by argument position or `Place`


def traced(
    run: Callable[[], Any], tensors: Sequence[Tensor], executor: GpuExecutor, outside: Mapping[int, Any]
) -> Outcome:
    executor.flush()
    trace = Trace(executor, next_sequence(), where)
    try:
        executor.traces.append(trace)
        MODE.set(MODE.get()._replace(trace=trace))
        result = run()
        with executor.lock:
            written = WeakSet(trace.first_values)
            if trace.abandoned:
                return Outcome(
                    result, eager_reason=trace.abandoned, is_permanent=trace.abandoned != DISTURBED
                )
            try:
                recording = Recording(trace, tensors, result, outside, _PureFunctions(executor))
            except NotReplayable as reason:
                return Outcome(result, eager_reason=str(reason))
    finally:
        try:
            with uninterrupted():
                _finish(trace)
        finally:  # again, in case Ctrl-C came just before
            _finish(trace)
    executor.flush(repeats=True)
    eager_reason = "keeps a new tensor outside its result" if recording.leaks else None
    return Outcome(result, recording, None, eager_reason, False, written, trace.addressed)


def compile_ahead(run: Callable[[], Any], device: DeviceLike) -> None:
    """Starts on the shaders that a replay of `run` would need, and computes nothing.

    `run` must write to no tensor from outside. A software driver is left alone, as it compiles at first use.
    """
    executor = executor_for(device)
    if not (isinstance(executor, GpuExecutor) and executor.plans_for_hardware) or is_debugging():
        return
    trace = Trace(executor, next_sequence(), where)
    with changed_mode(trace=trace, grad_enabled=False, level=None), executor.lock:
        results = run()
        trace.first_values.clear()  # which would keep temporaries alive
        if not trace.abandoned:
            executor.plan(serialize(list(trace.nodes), executor.binding_bytes).key, True)
        del results


def _finish(trace: Trace) -> None:
    MODE.set(MODE.get()._replace(trace=None))  # not a reset: the call may have changed other modes
    trace.release()


class _PureFunctions:
    """Replays functions that depend on nothing but a key and their tensors' values."""

    _MOST = 8

    def __init__(self, executor: GpuExecutor) -> None:
        self._executor = executor
        self._recordings: dict[Hashable, Recording | None] = {}

    def __call__(self, key: Hashable, function: Callable[..., Any], tensors: Sequence[Tensor]) -> Any:
        recording = self._recordings.get(key)
        if recording is not None and (replayed := recording.replay(tensors)):
            return replayed[0]
        if key in self._recordings or len(self._recordings) >= self._MOST:
            return function(*tensors)
        outcome = traced(lambda: function(*tensors), tensors, self._executor, {})
        recording = self._recordings[key] = None if outcome.eager_reason else outcome.recording
        if recording is not None:
            recording.prepare()
        return outcome.result


def traced_with_guard(
    function: Callable[..., Any],
    call: Call,
    executor: GpuExecutor,
    mentions: Mentions,
    positions: Sequence[int],
    places: Collection[Hashable],
) -> Outcome:
    """Traces a call and builds its guard. The floats at `positions` and `places` become plan parameters."""
    survey = Survey(mentions, [(getattr(function, "__name__", "forward"), function), *call.objects])
    facts, known = survey.facts, len(mentions)
    varying = {at: place for at, place in facts.floats().items() if place.identity in places}
    sources = [*positions, *(place.identity for place in varying.values())]
    numbers = VaryingNumbers(
        [*(call.leaves[at] for at in positions), *(each.get() for each in varying.values())]
    )
    if survey.bypasses_varying:
        numbers.pin_all()
    stand_ins = [numbers.values[at] if numbers.pinned else numbers.stand_in(at) for at in numbers.sources]
    watch, shared, before = Watch(mentions, numbers), overlap(call.tensors, survey.reached), call.state()

    def run() -> Any:
        with (
            call.replacing(dict(zip(positions, stand_ins, strict=False))) as given,
            _substituted(list(varying.values()), stand_ins[len(positions) :]),
        ):
            return watch.call(function, given.args, given.kwargs)

    try:
        outcome = traced(run, call.tensors, executor, survey.reached)
    finally:
        numbers.is_tracing = False
    outcome = outcome._replace(pinned={sources[at] for at in numbers.pinned})

    def line(name: str) -> str:
        found = mentions.line_of(name)
        return f" at {found}" if found else ""

    if outcome.is_permanent:
        return outcome
    if watch.eager_reason:
        return outcome._replace(eager_reason=watch.eager_reason)
    if changes := facts.changes():
        return outcome._replace(eager_reason=f"changes `{changes[0].name}`{line(changes[0].name)}")
    if not call.containers.isdisjoint(map(id, pytree.containers(outcome.result))):
        return outcome._replace(eager_reason="returns a list or dict that it was given")
    if call.state() != before:
        return outcome._replace(eager_reason="changes its arguments, or the library's settings")
    if len(mentions) > known:
        return outcome
    if survey.opaque_name is not None:
        name = survey.opaque_name
        return outcome._replace(eager_reason=f"uses `{name}`{line(name)}, whose state cannot be checked")
    if not survey.accounts_for(watch.ran.values()):
        return outcome._replace(eager_reason="calls a function that it has no visible way to")
    facts.weaken()
    return outcome._replace(guard=Guard(facts, frozenset(survey.reached), shared, numbers, varying))


@contextmanager
def _substituted(places: Sequence[Place], stand_ins: Sequence[float]) -> Iterator[None]:
    originals = [place.get() for place in places]
    try:
        for place, stand_in in zip(places, stand_ins, strict=True):
            place.set(stand_in)
        yield
    finally:
        for place, stand_in, original in zip(places, stand_ins, originals, strict=True):
            if place.get() is stand_in:
                place.set(original)
