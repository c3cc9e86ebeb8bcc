"""A plan: a flat list of launches over buffer slots, which runs with one upload and one submit."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from ...._graph.primitives import GATE
from ...._runtime.backend import OFFSET_ALIGNMENT, Command, CommandList, Copy, Dispatch, Handle
from ...._runtime.gpu import Gpu
from ...._runtime.pool import Buffer
from ..kernels.ir import Group, Launch, Parameter
from ..kernels.summary import Summary, summarize
from ..kernels.tuning import round_up

FAULT_SLOT = -1
_HANDLE = attrgetter("handle")
# About 50 ms on a slow GPU: Windows and macOS kill a submit that runs long.
_WORK_PER_SUBMIT = 1 << 32
# A loop's buffers alternate among a few assignments, and each keeps its bind groups.
_ASSIGNMENTS_KEPT = 4
_MOST_GENERAL_USES = 8


class SlotRange(NamedTuple):
    slot: int
    offset: int
    size: int


class BufferCopy(NamedTuple):
    source: int
    destination: int
    size: int


class PlannedLaunch:
    def __init__(
        self,
        parts: Sequence[tuple[Group, Launch]],
        launch: Launch,
        pipeline: Handle,
        ranges: Sequence[SlotRange],
    ) -> None:
        self.launch = launch
        self.ranges = ranges
        self._parts = parts
        self.gate_count = sum(group.outputs[0].primitive is GATE for group, _ in parts)
        self.pipeline = pipeline
        self.params_offset = 0
        self._params_bytes = round_up(4 * len(launch.words), 16)
        self._own_handles = itemgetter(*(each.slot for each in ranges))
        self._dispatches: dict[Any, Dispatch] = {}

    @cached_property
    def summary(self) -> Summary:
        return summarize(self._parts)

    def dispatch(self, gpu: Gpu, params: Handle, handles: Sequence[Handle]) -> Dispatch:
        key = self._own_handles(handles)
        dispatch = self._dispatches.get(key)
        if dispatch is None:
            ranges = [(params, self.params_offset, self._params_bytes)]
            ranges += [(handles[slot], offset, size) for slot, offset, size in self.ranges]
            dispatch = Dispatch(
                self.pipeline, gpu.backend.create_bind_group(self.pipeline, ranges), self.launch.grid
            )
            _remember(self._dispatches, key, dispatch)
        return dispatch


def _remember(cache: dict[Any, Any], key: Any, value: Any) -> None:
    if len(cache) >= _ASSIGNMENTS_KEPT:
        del cache[next(iter(cache))]
    cache[key] = value


class _Parameters:
    """The uniform buffer that holds every launch's `Params`."""

    def __init__(self, gpu: Gpu, launches: Sequence[PlannedLaunch]) -> None:
        words: list[int] = []
        patches: tuple[list[tuple[int, int]], ...] = [], []  # for integers and floats: (to, from)
        for planned in launches:
            planned.params_offset = 4 * len(words)
            for word in planned.launch.words:
                if isinstance(word, Parameter):
                    patches[word.floating].append((len(words), word.position))
                    word = 0
                words.append(word & 0xFFFFFFFF)  # a negative stride wraps, as the kernel's arithmetic does
            words += [0] * (-len(words) % (OFFSET_ALIGNMENT // 4))
        size = max(4 * len(words), 4)
        self.buffer = gpu.pool.with_room(size, gpu.backend.create_buffer, size, True)
        self._words = np.array(words, np.uint32)
        self._patches = [np.array(each, np.intp).reshape(-1, 2).T.copy() for each in patches]
        self._uploaded: tuple[bytes, ...] = ()

    def upload(self, gpu: Gpu, integers: list[int], floats: list[float]) -> None:
        vectors = array("q", integers).tobytes(), array("f", floats).tobytes()
        if vectors == self._uploaded or not self._words.size:
            return
        for (destinations, sources), vector in zip(self._patches, vectors, strict=True):
            if vector:
                self._words[destinations] = np.frombuffer(vector, np.uint32)[sources]
        gpu.backend.write(self.buffer, 0, self._words.data.cast("B"))
        self._uploaded = vectors


class Plan:
    """Slots are the inputs, then one new buffer for each of `slot_sizes`."""

    def __init__(
        self,
        gpu: Gpu,
        actions: Sequence[PlannedLaunch | BufferCopy],
        slot_sizes: Sequence[int],
        output_slots: Sequence[int],
        donated_inputs: Sequence[int],
    ) -> None:
        self.donated_inputs = donated_inputs
        self.specialize: Callable[[], Plan] | None = None  # if its kernels are general
        self._special: Plan | None = None
        self._uses = 0
        self._gpu = gpu
        self._actions = actions
        self._orders = list(map(gpu.pool.order_for, slot_sizes))
        self._output_slots = output_slots
        self.launches = [each for each in actions if isinstance(each, PlannedLaunch)]
        self.has_checks = any(each.slot == FAULT_SLOT for launch in self.launches for each in launch.ranges)
        self.gate_count = sum(launch.gate_count for launch in self.launches)
        self._parameters = _Parameters(gpu, self.launches)
        self.pipelines = list(dict.fromkeys(launch.pipeline for launch in self.launches))
        self._assignments = deque[tuple[list[Handle], list[CommandList]]](maxlen=_ASSIGNMENTS_KEPT)

    def best(self) -> Plan:
        """The plan to run now: this, until its sizes have come often enough to deserve their own kernels."""
        if self.specialize is not None:
            self._uses += 1
            if self._uses > _MOST_GENERAL_USES:
                self._special, self.specialize = self.specialize(), None
        return self._special or self

    def run(self, inputs: list[Buffer], integers: list[int], floats: list[float]) -> list[Buffer]:
        gpu = self._gpu
        buffers = inputs + gpu.pool.allocate_all(self._orders)
        handles = [*map(_HANDLE, buffers), gpu.faults.buffer]
        submits = self._submits_for(handles)
        self._parameters.upload(gpu, integers, floats)
        labels = iter(self.launches)
        for commands in submits:
            gpu.submit(commands, labels)
        return list(map(buffers.__getitem__, self._output_slots))

    def _submits_for(self, handles: list[Handle]) -> list[CommandList]:
        for known, submits in self._assignments:
            if known == handles:  # by identity, which is quicker than hashing them
                return submits
        if not self._assignments:
            self._gpu.backend.await_pipelines(self.pipelines)
        self._assignments.appendleft((handles, self._encode(handles)))
        return self._assignments[0][1]

    def _encode(self, handles: Sequence[Handle]) -> list[CommandList]:
        submits: list[CommandList] = []
        work = 0
        for action in self._actions:
            command: Command
            if isinstance(action, BufferCopy):
                command, cost = (
                    Copy(handles[action.source], handles[action.destination], action.size),
                    action.size,
                )
            else:
                command, cost = (
                    action.dispatch(self._gpu, self._parameters.buffer, handles),
                    action.launch.work,
                )
            if not submits or work + cost > _WORK_PER_SUBMIT:
                submits.append(CommandList())
                work = 0
            submits[-1].append(command)
            work += cost
        return submits
