"""Folds tiny kernels into the dispatch that reads their results, as its prologue.

Each workgroup of that dispatch runs them for itself, which costs less than a dispatch of their own would.
So a norm joins the products that follow it, and a rotary embedding and a cache write join attention.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...._graph.primitives import GATE
from ..kernels import merging
from ..kernels.ir import Group, Launch, Value
from ..kernels.lower import lower
from ..kernels.tuning import Tuning
from .stages import Stage

_HOSTS = ("gemv", "attention_decode")  # which are short, and bound by latency
_MOST_WORKGROUPS = 8  # of a prologue, which run one after another
_MOST_STAGES = 4
_MOST_WORK = 1 << 18
_MOST_WRITERS = 64  # workgroups that all store the same values in one buffer
_MOST_LOCAL_BYTES = 16 << 10  # more would leave room for too few workgroups at once


class Batch(NamedTuple):
    """Stages whose first launches are one dispatch, after those of the `prologue`."""

    stages: list[Stage]
    prologue: Sequence[Stage] = ()
    local: Collection[Value] = ()  # the results of the prologue that stay in workgroup memory


def with_prologues(
    batches: Sequence[list[Stage]], kept: set[Value], most_buffers: int, tuning_for: Callable[[Group], Tuning]
) -> list[Batch]:
    bound = Counter(value for stages in batches for stage in stages for value in _bound(stage.launches))
    bound.update([*kept, *(stage.base for stages in batches for stage in stages if stage.base)])
    waiting, done = list(batches), []
    while waiting:
        batch = Batch(waiting.pop())
        if batch.stages[0].launches and batch.stages[0].launches[0].kernel in _HOSTS:
            tuning = tuning_for(batch.stages[0].group)
            while waiting and (
                longer := _preceded(batch, waiting[-1], bound, most_buffers, tuning, tuning_for)
            ):
                batch = longer
                waiting.pop()
        done.append(batch)
    return done[::-1]


def _bound(launches: Sequence[Launch]) -> list[Value]:
    return [binding.value for launch in launches for binding in launch.bindings if binding.value]


def _workgroups(launches: Sequence[Launch]) -> int:
    return sum(math.prod(each.grid) for each in launches)


def _preceded(
    batch: Batch,
    earlier: Sequence[Stage],
    bound: Counter[Value],
    most_buffers: int,
    tuning: Tuning,
    tuning_for: Callable[[Group], Tuning],
) -> Batch | None:
    """`batch` with `earlier` at the start of its prologue, if that is sound and worth it."""
    parts = [stage.launches[0] for stage in batch.stages]
    threads, later = merging.threads_of(parts[0]), [*batch.prologue, *batch.stages]
    is_one_wave = 2 * threads * _workgroups(parts) <= tuning.busy_threads
    if not (tuning.cooperative and is_one_wave) or len(earlier) + len(batch.prologue) > _MOST_STAGES:
        return None
    if not all(_can_repeat(each, later) for each in earlier):
        return None
    if not any(value in stage.values for each in earlier for value in each.group.outputs for stage in later):
        return None
    resized = [
        Stage(each.group, lower(each.group, replace(tuning_for(each.group), threads=threads)))
        for each in earlier
    ]
    for before, after in zip(earlier, resized, strict=True):
        # With equal parameters, as many lanes share each sum, and so the results are the same.
        if [each.words for each in after.launches] != [before.launches[0].words]:
            return None
    prologue = [*resized, *batch.prologue]
    first = [stage.launches[0] for stage in prologue]
    if _workgroups(first) > _MOST_WORKGROUPS:
        return None

    room = tuning.workgroup_bytes - sum(each.workgroup_bytes or 0 for each in (*first, *parts))
    own, local, spare = Counter(_bound([*first, *parts])), [], min(room, _MOST_LOCAL_BYTES)
    for stage in prologue:
        for value in stage.group.outputs:
            if stage.base is None and own[value] == bound[value] and value.padded_bytes <= spare:
                local.append(value)
                spare -= value.padded_bytes
            elif _workgroups(parts) > _MOST_WRITERS:
                return None
    is_sound = room >= 0 and merging.can_precede(first, parts, local, most_buffers)
    return Batch(batch.stages, prologue, local) if is_sound else None


def _can_repeat(stage: Stage, later: Sequence[Stage]) -> bool:
    """Whether it is tiny, and stores the same values whenever it runs, also amid the `later` stages."""
    if len(stage.launches) != 1 or stage.launches[0].workgroup_bytes is None:
        return False
    launch, result = stage.launches[0], stage.group.outputs[0]
    if (
        launch.kernel in _HOSTS
        or launch.work > _MOST_WORK
        or any(each.base in stage.values for each in later)
    ):
        return False
    # Where two indices are equal, either value may land.
    may_collide = result.op == "scatter" and result.operands[1].layout.shape[result.attrs.dim] > 1
    return not may_collide and all(each.primitive is not GATE for each in stage.group.members)
