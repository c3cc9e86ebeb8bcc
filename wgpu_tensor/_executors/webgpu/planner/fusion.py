"""Decides which steps share a kernel.

Steps are visited from last to first, so each is placed once all its readers are. A step joins the
earliest kernel that reads it, or else starts its own. A kernel runs where its last step stood, so
joining one delays a step, and keeps its operands in memory meanwhile. Where that would cost much, the
kernel moves up if it can, and otherwise the step does not join.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from ...._graph import dtypes
from ...._graph.primitives import Cost, Pointwise
from ..kernels.expression import can_fault
from ..kernels.ir import Chunk, Group, Reads, Role, Value, View
from ..kernels.lower import KERNELS
from ..kernels.matmul import twin_key

_MOST_MEMBERS = 48
# Every epilogue recompiles a large kernel, so matmul and attention take only short ones.
_LONGEST_HOT_EPILOGUE = 8
LARGE_BYTES = 1 << 16  # for less, memory is not worth a dispatch
_LONGEST_DELAY = 2  # how many large temporaries may be made while a step that frees memory waits
_MOST_BUFFERS_OWED = 4  # how far a gated kernel may exceed the binding limit while it is formed


class _Link(NamedTuple):
    step: int
    view: int | None  # names the change of index; None if there is none
    reads: Reads
    chunk: Chunk | None


class _Outline(NamedTuple):
    """A step without its sizes, so that one decision serves every shape."""

    role: Role
    max_recompute: Reads  # the most recomputation that it is cheap enough for
    held: bool
    can_fault: bool
    is_gate: bool
    links: tuple[_Link, ...]
    family: int | None  # products of one family can share a kernel, as the two of a gated MLP do
    is_large: bool  # whether storing it takes a large temporary
    frees: bool  # whether the temporaries that it reads exceed its own by a large one


@dataclass(eq=False)
class _Kernel:
    position: float  # a step's, or between two if the kernel has moved up
    members: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    anchor: int | None = None
    twin: int | None = None
    buffers_read: set[tuple[int, Chunk | None]] = field(default_factory=set)
    can_fault: bool = False
    is_gated: bool = False
    fits_from: int = 0  # the earliest member with which it needed no more buffers than there are

    def count_buffers(self) -> int:
        return len(self.buffers_read) + len(self.outputs) + (self.anchor is not None) + self.can_fault


class _Use(NamedTuple):
    kernel: _Kernel
    path: tuple[int, ...]  # the changes of index on the way from the kernel's output
    reads: Reads


_MAX_RECOMPUTE = {
    Cost.FREE: Reads.IN_INNER_LOOP,
    Cost.LIGHT: Reads.REPEATEDLY,
    Cost.HEAVY: Reads.ONCE,
    Cost.LOOPING: Reads.NEVER,
}
_THROUGH_ANCHOR = -1


Outlines: TypeAlias = tuple[_Outline, ...]


def outline(values: Sequence[Value], held: Sequence[bool], with_twins: bool, large_bytes: int) -> Outlines:
    """All that fusion goes by."""
    step_of = {value: step for step, value in enumerate(values)}
    families: dict[Hashable, int | None] = {None: None}
    temporary_bytes = {
        value: 0 if keep or value.primitive is None else value.size * value.dtype.itemsize
        for value, keep in zip(values, held, strict=True)
    }
    outlines = []
    for value, keep in zip(values, held, strict=True):
        family = families.setdefault(twin_key(value) if with_twins else None, len(families))
        outlines.append(_outline(value, keep, step_of, family, temporary_bytes, large_bytes))
    return tuple(outlines)


def without_sizes(outlines: Outlines) -> Hashable:
    return tuple([each[:-2] for each in outlines])


def fuse(values: Sequence[Value], outlines: Outlines, most_buffers: int) -> list[Group]:
    """The kernels that compute `values`, in the order they must run. The outlines may be of other sizes."""
    return [
        Group(
            {values[step] for step in kernel.members},
            [values[step] for step in kernel.outputs],
            None if kernel.anchor is None else values[kernel.anchor],
            None if kernel.twin is None else values[kernel.twin],
        )
        for kernel in _partition(outlines, most_buffers)
    ]


def _outline(
    value: Value,
    held: bool,
    step_of: dict[Value, int],
    family: int | None,
    temporary_bytes: dict[Value, int],
    large_bytes: int,
) -> _Outline:
    primitive = value.primitive
    views = [operand for operand in value.operands if isinstance(operand, View)]
    max_recompute = Reads.ONCE
    if primitive is None:
        role, reads = Role.INPUT, Reads.ONCE
    elif isinstance(primitive, Pointwise):
        role, reads, max_recompute = Role.ELEMENTWISE, Reads.ONCE, _MAX_RECOMPUTE[primitive.cost]
        # Loads are what cost, so a step that needs two is not free however simple it is.
        if len(views) > 1 or (value.op == "copy" and not _is_free_copy(value)):
            max_recompute = min(max_recompute, Reads.REPEATEDLY)
    else:
        role, reads = KERNELS[primitive.name].role, KERNELS[primitive.name].reads

    links = []
    for position, view in enumerate(views):
        name, how = view.offset, reads
        is_packed = value.op == "quantized_matmul" and position == 1
        if view.chunk is not None or is_packed or (role is Role.UPDATE and position == 0):
            how = Reads.FROM_MEMORY
        elif value.op == "gather" and position == 0:
            name, how = _THROUGH_ANCHOR - 1 - step_of[value], Reads.REPEATEDLY
        elif view.layout.expanded:
            how = max(how, Reads.REPEATEDLY)
        links.append(_Link(step_of[view.value], name, how, view.chunk))
    faults = can_fault(value) or value.op == "scatter"
    is_large = temporary_bytes[value] >= large_bytes and role is not Role.UPDATE
    read_bytes = sum(temporary_bytes[each] for each in {view.value for view in views})
    # A step that each reader could repeat needs no kernel at all, so it has to free more to get one.
    is_free = role is Role.ELEMENTWISE and max_recompute is Reads.IN_INNER_LOOP
    frees = read_bytes - temporary_bytes[value] * (4 if is_free else 1) >= large_bytes
    is_gate = value.op == "gate"
    return _Outline(role, max_recompute, held, faults, is_gate, tuple(links), family, is_large, frees)


def _is_free_copy(value: Value) -> bool:
    """Whether it only widens, in order: so 16-bit weights need no float32 copy in memory."""
    (source,) = value.operands
    return source.offset is None and value.dtype in (
        source.value.dtype,
        dtypes.accumulator(source.value.dtype),
    )


@lru_cache(256)
def _partition(outlines: tuple[_Outline, ...], most_buffers: int) -> list[_Kernel]:
    """A step that is not placed yet counts as a buffer, although most then join their reader.

    Adam's update behind a gate needs all of the default eight buffers, so that would cut it in three. A gated
    kernel may therefore exceed the limit while it forms. If it ends up over, it is formed again with less.
    """
    credit_from: dict[float, float] = {}  # by a kernel's position, the earliest step that joins it on credit
    while True:
        kernels = _place_steps(outlines, most_buffers, credit_from)
        debtors = [
            each
            for each in kernels
            if each.is_gated
            and each.count_buffers() > most_buffers
            and credit_from.get(each.position, 0) <= each.position
        ]
        if not debtors:
            return kernels
        for kernel in debtors:
            is_retry = kernel.position in credit_from
            credit_from[kernel.position] = kernel.position + 1 if is_retry else kernel.fits_from


def _place_steps(
    outlines: tuple[_Outline, ...], most_buffers: int, credit_from: dict[float, float]
) -> list[_Kernel]:
    uses: defaultdict[int, list[_Use]] = defaultdict(list)
    overwritten_at = {each.links[0].step: at for at, each in enumerate(outlines) if each.role is Role.UPDATE}
    gates = [at for at, each in enumerate(outlines) if each.is_gate]
    kernels = []
    made_at: list[int] = []  # the steps placed so far that store a large temporary, the earliest last

    def has_room(kernel: _Kernel, step: int, stored: bool) -> bool:
        outline = outlines[step]
        # A reader that slipped past an update would cost that update a copy of its whole buffer.
        if any(step < overwritten_at.get(link.step, -1) <= kernel.position for link in outline.links):
            return False
        if outline.can_fault and any(step < gate <= kernel.position for gate in gates):
            return False  # a gate has to see the outcome of every check before it
        read = (kernel.buffers_read - {(step, None)}) | {(link.step, link.chunk) for link in outline.links}
        needs_scratch = kernel.anchor is not None or outline.role is not Role.ELEMENTWISE
        needs_faults = kernel.can_fault or outline.can_fault
        buffers = len(read) + len(kernel.outputs) + stored + needs_scratch + needs_faults
        if kernel.is_gated and not needs_scratch and step >= credit_from.get(kernel.position, 0):
            buffers -= _MOST_BUFFERS_OWED
        return buffers <= most_buffers and len(kernel.members) < _MOST_MEMBERS

    def is_too_late(kernel: _Kernel, step: int) -> bool:
        # Otherwise a loop that sums or stacks its results would keep every iteration's until the last.
        is_far = len(made_at) >= _LONGEST_DELAY and kernel.position > made_at[-_LONGEST_DELAY]
        return is_far and outlines[step].frees

    def can_move_up(kernel: _Kernel, step: int) -> bool:
        is_update = outlines[kernel.members[0]].role is Role.UPDATE
        ready = (read <= step or outlines[read].role is Role.INPUT for read, _ in kernel.buffers_read)
        has_gate = kernel.is_gated or any(outlines[each].is_gate for each in kernel.members)
        return not (is_update or has_gate) and all(ready)

    def join(step: int, places: Sequence[_Use]) -> None:
        outline = outlines[step]
        for kernel in dict.fromkeys(place.kernel for place in places):
            kernel.members.append(step)
            kernel.can_fault |= outline.can_fault
            kernel.buffers_read.discard((step, None))
            read = outline.links[1:] if outline.role is Role.UPDATE else outline.links
            kernel.buffers_read.update((link.step, link.chunk) for link in read)
            kernel.is_gated |= any(outlines[link.step].is_gate for link in read)
            if kernel.count_buffers() <= most_buffers:
                kernel.fits_from = step
        for kernel, path, reads in places:
            if outline.role not in (Role.ELEMENTWISE, Role.UPDATE):
                if kernel.anchor is None:
                    kernel.anchor = step
                else:
                    kernel.twin = step
                path = (_THROUGH_ANCHOR,)
            for link in outline.links:
                onward = path if link.view is None else (*path, link.view)
                uses[link.step].append(_Use(kernel, onward, max(reads, link.reads)))

    for step in reversed(range(len(outlines))):
        outline = outlines[step]
        if outline.role is Role.INPUT:
            continue
        readers = list(dict.fromkeys(uses.pop(step, ())))
        if _can_repeat(outline, readers) and all(
            has_room(use.kernel, step, False) and not is_too_late(use.kernel, step) for use in readers
        ):
            join(step, readers)
            continue
        place = _earliest_place(outline, readers, outlines)
        stored = outline.held or any(place and use.kernel is not place.kernel for use in readers)
        if place is not None and ((stored and place.path) or not has_room(place.kernel, step, stored)):
            place = None
        if place is not None and is_too_late(place.kernel, step):
            if can_move_up(place.kernel, step):
                # No further than need be, so that its neighbours fuse as they would have.
                place.kernel.position = made_at[-_LONGEST_DELAY] - 1 / (step + 2)
            else:
                place = None
        if place is None:
            place, stored = _Use(_Kernel(step), (), Reads.ONCE), True
            kernels.append(place.kernel)
            if outline.is_large:
                made_at.append(step)
        if stored:
            place.kernel.outputs.append(step)
        join(step, [place])
    return sorted(kernels, key=lambda kernel: kernel.position)


def _can_repeat(outline: _Outline, readers: Sequence[_Use]) -> bool:
    """Whether every reader may compute the step for itself."""
    is_free = outline.role is Role.ELEMENTWISE and outline.max_recompute is Reads.IN_INNER_LOOP
    return is_free and not outline.held and all(use.reads <= outline.max_recompute for use in readers)


def _earliest_place(outline: _Outline, readers: Sequence[_Use], outlines: Sequence[_Outline]) -> _Use | None:
    """Where the first kernel to read a step could compute it."""
    if not readers or outline.role in (Role.UPDATE, Role.ALONE):
        return None
    kernel = min((use.kernel for use in readers), key=lambda each: each.position)
    own = [use for use in readers if use.kernel is kernel]
    place = max(own, key=lambda use: use.reads)
    if any(use.path != place.path for use in own) or place.reads > outline.max_recompute:
        return None
    if outline.role is Role.ELEMENTWISE:
        return place
    longest = _LONGEST_HOT_EPILOGUE
    if kernel.anchor is not None:
        if (
            kernel.twin is not None
            or outline.family is None
            or outline.family != outlines[kernel.anchor].family
        ):
            return None
        longest *= 2
    too_long = outline.role is Role.HOT_ANCHOR and len(kernel.members) > longest
    return None if place.path or too_long else place
