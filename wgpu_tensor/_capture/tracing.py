"""Runs a call's Python once, and finds out whether a replay could stand in for it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakSet

from .._core.autograd.tape import next_sequence
from .._core.mode import MODE
from .._core.trace import DISTURBED, Trace
from .._core.varying import VaryingNumbers
from .._executors.webgpu.executor import GpuExecutor
from .._graph.node import Cell
from .._runtime.interrupts import uninterrupted
from .._support import pytree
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
    guard: Guard | None = None  # None if the call ran code that had not been seen
    obstacle: str | None = None  # what stands in the way of a replay, in words that follow "it"
    is_lasting: bool = False  # whether that is sure to come again; a first call may well set things up
    written: Collection[Cell] = ()
    addressed: Collection[Cell] = ()
    pinned: Collection[Hashable] = ()  # the floats that cannot vary, by position or place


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
                return Outcome(result, obstacle=trace.abandoned, is_lasting=trace.abandoned != DISTURBED)
            try:
                recording = Recording(trace, tensors, result, outside, _PureFunctions(executor))
            except NotReplayable as reason:
                return Outcome(result, obstacle=str(reason))
    finally:
        try:
            with uninterrupted():
                _finish(trace)
        finally:  # again, in case Ctrl-C came just before
            _finish(trace)
    executor.flush(repeats=True)
    obstacle = "keeps a new tensor outside its result" if recording.leaks else None
    return Outcome(result, recording, None, obstacle, False, written, trace.addressed)


def _finish(trace: Trace) -> None:
    MODE.set(MODE.get()._replace(trace=None))  # and not a reset, since the call may have changed the rest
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
        recording = self._recordings[key] = None if outcome.obstacle else outcome.recording
        if recording is not None:
            recording.prepare()
        return outcome.result


def observed(
    function: Callable[..., Any],
    call: Call,
    executor: GpuExecutor,
    mentions: Mentions,
    positions: Sequence[int],
    places: Collection[Hashable],
) -> Outcome:
    """Traces a call, and guards it. The floats at those positions and places are to be parameters."""
    survey = Survey(mentions, [(getattr(function, "__name__", "forward"), function), *call.objects])
    facts, known = survey.facts, len(mentions)
    varying = {at: place for at, place in facts.floats().items() if place.identity in places}
    sources = [*positions, *(place.identity for place in varying.values())]
    numbers = VaryingNumbers(
        [*(call.leaves[at] for at in positions), *(each.get() for each in varying.values())]
    )
    if survey.unmasks_floats:
        numbers.pin_all()
    stand_ins = [numbers.values[at] if numbers.pinned else numbers.stand_in(at) for at in numbers.sources]
    watch, shared, before = Watch(mentions, numbers), overlap(call.tensors, survey.reached), call.state()

    def run() -> Any:
        with (
            call.replacing(dict(zip(positions, stand_ins, strict=False))) as given,
            _standing_in(list(varying.values()), stand_ins[len(positions) :]),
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

    if outcome.is_lasting:
        return outcome
    if watch.doubt:
        return outcome._replace(obstacle=watch.doubt)
    if changes := facts.changes():
        return outcome._replace(obstacle=f"changes `{changes[0].name}`{line(changes[0].name)}")
    if not call.containers.isdisjoint(map(id, pytree.containers(outcome.result))):
        return outcome._replace(obstacle="returns a list or dict that it was given")
    if call.state() != before:
        return outcome._replace(obstacle="changes its arguments, or the library's settings")
    if len(mentions) > known:
        return outcome
    if survey.blind_spot is not None:
        name = survey.blind_spot
        return outcome._replace(obstacle=f"uses `{name}`{line(name)}, whose state cannot be checked")
    if not survey.accounts_for(watch.ran.values()):
        return outcome._replace(obstacle="calls a function that it has no visible way to")
    facts.weaken()
    return outcome._replace(guard=Guard(facts, frozenset(survey.reached), shared, numbers, varying))


@contextmanager
def _standing_in(places: Sequence[Place], stand_ins: Sequence[float]) -> Iterator[None]:
    originals = [place.get() for place in places]
    try:
        for place, stand_in in zip(places, stand_ins, strict=True):
            place.set(stand_in)
        yield
    finally:
        for place, stand_in, original in zip(places, stand_ins, originals, strict=True):
            if place.get() is stand_in:
                place.set(original)
