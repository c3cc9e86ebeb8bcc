"""Notices a program that comes again with other sizes, as a model's does when its batches differ.

The kernels that suit one size best would then keep the compiler busy for ever. So such a program gets
general kernels, which serve every size, and give the same bits. A size that keeps coming gets its own.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...._graph.layout import Layout
from ...._graph.primitives import UPDATES
from ..kernels.ir import Group, Value, View
from ..kernels.lower import KERNELS
from ..kernels.matmul import PRODUCTS, multiplications
from ..kernels.tuning import Tuning
from .fusion import LARGE_BYTES, Outlines, outline, without_sizes

_FEWEST_STEPS = 32  # a shorter program has few kernels, and may be any of many
_PROGRAMS_KEPT = 64
_MOST_PLANS_BETWEEN = 3  # a new program so soon after one that varies is likely another cut of the same
_MOST_GENERAL_WORK = 1 << 32  # beyond this the best kernel soon repays its compile
_SUBGROUP_LANES = 32, 64, 128, 256  # each but the first has a shader of its own


@dataclass
class Sightings:
    """What has differed between the programs of one structure."""

    shapes: list[Any]  # of the first
    rows: list[Any]
    has_varied: bool = False
    ragged: set[int] = field(default_factory=set)  # the steps whose innermost sizes have
    compiled_ahead: set[str] = field(default_factory=set)
    outlines: dict[Hashable, Outlines] = field(default_factory=dict)  # by which they are all fused


class History:
    def __init__(self) -> None:
        self._programs = OrderedDict[Hashable, Sightings]()
        self._since_variation = _MOST_PLANS_BETWEEN

    def note(self, values: Sequence[Value]) -> Sightings | None:
        """Gives the sightings of a program whose sizes have varied."""
        if len(values) < _FEWEST_STEPS:
            return None
        key = tuple([(each.primitive, each.dtype, len(each.operands)) for each in values])
        shapes, rows = [each.shape for each in values], list(map(_innermost_sizes, values))
        seen = self._programs.setdefault(key, Sightings(shapes, rows))
        self._programs.move_to_end(key)
        if len(self._programs) > _PROGRAMS_KEPT:
            self._programs.popitem(last=False)
        seen.has_varied |= shapes != seen.shapes
        seen.ragged.update(at for at, own in enumerate(rows) if own != seen.rows[at])
        self._since_variation = 0 if seen.has_varied else self._since_variation + 1
        return seen if self._since_variation <= _MOST_PLANS_BETWEEN else None


def _innermost_sizes(value: Value) -> list[int]:
    """Those that decide whether its kernel can read and write whole vec4s."""
    views = [each for each in value.operands if isinstance(each, View)]
    sizes = [_along_memory(each.layout) for each in views if not each.layout.expanded]
    return sizes if value.op in UPDATES or not views else [*sizes, *value.shape[-1:]]


def _along_memory(layout: Layout) -> int:
    dims = zip(layout.shape[::-1], layout.strides[::-1], strict=True)
    return next((size for size, stride in dims if stride == 1), 0)


def shared_outlines(
    seen: Sightings, values: Sequence[Value], held: Sequence[bool], with_twins: bool
) -> Outlines:
    """What is large goes by the largest here, since later sizes may be far greater."""
    largest = max(each.padded_bytes for each in values if each.primitive is not None)
    own = outline(values, held, with_twins, min(max(largest // 64, 1), LARGE_BYTES))
    return seen.outlines.setdefault(without_sizes(own), own)


def generalize(groups: Sequence[Group], values: Sequence[Value], seen: Sightings) -> None:
    ragged = {values[at] for at in seen.ragged}
    for group in groups:
        anchor = group.anchor
        if anchor is None or anchor.op not in PRODUCTS or multiplications(anchor) <= _MOST_GENERAL_WORK:
            group.is_general, group.is_ragged = True, not ragged.isdisjoint(group.members)


def other_forms(group: Group, tuning: Tuning) -> Iterator[Tuning]:
    """How other sizes would sum, which no general kernel can imitate. Those shaders are compiled ahead."""
    if group.anchor is None or not group.is_general:
        return
    if group.anchor.op in PRODUCTS:
        yield from (replace(tuning, pieces=count) for count in (1, 2))
    elif group.is_ragged and tuning.subgroups and KERNELS[str(group.anchor.op)].has_lanes:
        yield from (replace(tuning, lanes=count) for count in _SUBGROUP_LANES)
