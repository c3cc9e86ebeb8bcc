"""Builds a plan from a program's key: fuse, lower each group, and give each value a buffer."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ...._runtime.backend import Handle
from ...._runtime.gpu import Gpu
from ..kernels.audit import audited
from ..kernels.ir import Constant, Group, Launch, Value, View
from ..kernels.lower import lower
from ..kernels.merging import merged
from ..kernels.tuning import Tuning
from ..kernels.wgsl import with_float16
from .fusion import LARGE_BYTES, fuse, outline
from .listing import print_if_asked
from .plan import FAULT_SLOT, BufferCopy, Plan, PlannedLaunch, SlotRange
from .program import Edge, Step
from .prologues import Batch, with_prologues
from .stages import Stage, side_by_side
from .varying_sizes import History, generalize, other_forms, shared_outlines


def build_plan(
    key: tuple[tuple[Any, ...], ...],
    gpu: Gpu,
    tuning_for: Callable[[Group], Tuning],
    repeats: bool = False,
    with_twins: bool = False,
    history: History | None = None,
) -> Plan:
    """A plan that `repeats` is worth compiling more shaders for, to save dispatches.

    `with_twins` lets two products of one input share a kernel, which needs more registers than a CPU has.
    With a `history`, a program whose sizes vary gets general kernels.
    """
    steps = [Step(*step) for step in key]
    values = _values(steps)
    held = [step.held for step in steps]
    seen = history and history.note(values)
    if seen:
        outlines = shared_outlines(seen, values, held, with_twins)
    else:
        outlines = outline(values, held, with_twins, LARGE_BYTES)
    groups = fuse(values, outlines, gpu.limits.storage_buffers)
    if seen:
        generalize(groups, values, seen)
    stages = [Stage(group, lower(group, tuning_for(group))) for group in groups]
    inputs = [value for value in values if value.primitive is None]
    kept = [value for value, keep in zip(values, held, strict=True) if keep]
    if repeats:
        most = gpu.limits.storage_buffers
        batches = with_prologues(side_by_side(stages, most), set(kept), most, tuning_for)
    else:
        batches = [Batch([each]) for each in stages]

    slots = _Slots(
        inputs, set(kept), [stage for batch in batches for stage in (*batch.prologue, *batch.stages)]
    )
    actions: list[PlannedLaunch | BufferCopy] = []
    for batch in batches:
        together = *batch.prologue, *batch.stages
        actions += [copy for stage in together for copy in slots.enter(stage)]
        actions += [_planned(parts, launch, slots.of, gpu) for parts, launch in _dispatches(batch)]
        for stage in together:
            slots.leave(stage)
    print_if_asked(actions, slots.sizes, len(inputs))
    output_slots = [slots.of[value] for value in kept if value.primitive is not None]
    plan = Plan(gpu, actions, slots.sizes[len(inputs) :], output_slots, slots.donated_inputs)
    if seen:
        plan.specialize = partial(build_plan, key, gpu, tuning_for, repeats, with_twins)
        _compile_ahead(stages, seen.compiled_ahead, gpu, tuning_for)
    return plan


def _compile_ahead(
    stages: Sequence[Stage], done: set[str], gpu: Gpu, tuning_for: Callable[[Group], Tuning]
) -> None:
    """`done` has the shaders whose other forms were seen to already."""
    for group, launches in ((each.group, each.launches) for each in stages if each.launches):
        if launches[-1].source not in done:
            forms = [lower(group, each) for each in other_forms(group, tuning_for(group))]
            done.update(each[-1].source for each in (launches, *forms))
            for launch in itertools.chain(*forms):
                _compiled(launch, gpu)


def _values(steps: Sequence[Step]) -> list[Value]:
    values: list[Value] = []
    for step in steps:
        operands = [
            View(values[operand[0]], *operand[1:])
            if len(operand) == len(Edge._fields)
            else Constant(*operand)
            for operand in step.operands
        ]
        values.append(Value(step.dtype, step.shape, step.primitive, step.attrs, tuple(operands)))
    return values


class _Slots:
    """Hands out buffer slots, and takes each back after the last stage that needs its value."""

    def __init__(self, inputs: Sequence[Value], kept: set[Value], stages: Sequence[Stage]) -> None:
        self.of = {value: slot for slot, value in enumerate(inputs)}
        self.sizes = [value.padded_bytes for value in inputs]
        self.donated_inputs: list[int] = []
        self._inputs = set(inputs)
        self._kept = kept
        self._last_stage = {value: stage for stage in stages for value in stage.values}
        self._free: list[int] = []

    def enter(self, stage: Stage) -> list[BufferCopy]:
        base, result = stage.base, stage.group.outputs[0]
        donated = base is not None and self._can_donate(base, stage)
        if base is not None and donated:
            self.of[result] = self.of.pop(base)
            if base.primitive is None:
                self.donated_inputs.append(self.of[result])
        for value in stage.values:
            if value not in self.of and value is not base:
                self.of[value] = self._take(value.padded_bytes, exactly=value in self._kept)
        if base is None or donated:
            return []
        return [BufferCopy(self.of[base], self.of[result], base.padded_bytes)]

    def _can_donate(self, base: Value, stage: Stage) -> bool:
        also_read = any(binding.value is base for launch in stage.launches for binding in launch.bindings)
        return base not in self._kept and self._last_stage[base] is stage and not also_read

    def _take(self, size: int, exactly: bool) -> int:
        largest = size if exactly else 2 * size
        fitting = [slot for slot in self._free if size <= self.sizes[slot] <= largest]
        # Any slot but an input's can still grow, or each step of a growing tensor would leave one behind.
        outgrown = [slot for slot in self._free if self.sizes[slot] < size and slot >= len(self._inputs)]
        if not fitting and not outgrown:
            self.sizes.append(size)
            return len(self.sizes) - 1
        slot = min(fitting or outgrown, key=lambda slot: abs(self.sizes[slot] - size))
        self.sizes[slot] = max(self.sizes[slot], size)
        self._free.remove(slot)
        return slot

    def leave(self, stage: Stage) -> None:
        for value in stage.values:
            is_spent = self._last_stage[value] is stage and value not in self._kept
            if is_spent and value in self.of and value not in self._inputs:
                self._free.append(self.of.pop(value))


def _dispatches(batch: Batch) -> Iterator[tuple[list[tuple[Group, Launch]], Launch]]:
    """The launch of each, after the kernels that it runs."""
    parts = [(stage.group, launch) for stage in (*batch.prologue, *batch.stages) for launch in stage.launches]
    first, count = len(batch.prologue), len(batch.prologue) + len(batch.stages)
    if count > 1:
        shared, parts = parts[:count], parts[count:]
        launches = [launch for _, launch in shared]
        yield shared, merged(launches[first:], launches[:first], batch.local)
    yield from (([part], part[1]) for part in parts)


def _compiled(launch: Launch, gpu: Gpu) -> tuple[Launch, Handle]:
    is_ours = launch.kernel != "custom"
    if is_ours and gpu.checks == "audit":
        launch = audited(launch)
    source = with_float16(launch.source) if is_ours else launch.source
    writable = tuple(binding.writable for binding in launch.bindings)
    return launch, gpu.pipeline(source, writable, is_ours and gpu.checks == "off")


def _planned(
    parts: Sequence[tuple[Group, Launch]], launch: Launch, slot_of: dict[Value, int], gpu: Gpu
) -> PlannedLaunch:
    launch, pipeline = _compiled(launch, gpu)
    ranges = []
    for value, chunk, _ in launch.bindings:
        if value is None:
            ranges.append(SlotRange(FAULT_SLOT, 0, 4))
        else:
            ranges.append(SlotRange(slot_of[value], *(chunk or (0, value.padded_bytes))))
    written = [each.slot for each, binding in zip(ranges, launch.bindings, strict=True) if binding.writable]
    assert sum(each.slot in written for each in ranges) == len(written), "a written buffer is bound twice"
    assert all(each.size <= gpu.limits.binding_bytes for each in ranges), "a binding is over the limit"
    return PlannedLaunch(parts, launch, pipeline, ranges)
