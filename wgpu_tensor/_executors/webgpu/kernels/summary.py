"""Describes a launch to people: in a profile, or in a printed plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...._graph.layout import Shape
from ...._graph.primitives import UPDATES
from .ir import Group, Launch, Value, View
from .stores import element_count

_MOST_NAMES = 6
_PRODUCT_KERNELS = ("matmul", "gemv", "attention", "depthwise")  # whose work is their count of terms


class Summary(NamedTuple):
    name: str  # of the ops that were fused
    kernel: str  # a file in shaders/
    shape: Shape
    bytes: int  # the least that it must read and write
    flops: int


def summarize(parts: Sequence[tuple[Group, Launch]]) -> Summary:
    """For the kernels that share a dispatch. The kernel and shape are those of the one with most work."""
    names, kernels, shapes, sizes, flops = zip(*(_summarize_one(*part) for part in parts), strict=True)
    main = max(range(len(parts)), key=lambda at: parts[at][1].work)
    return Summary(" | ".join(names), kernels[main], shapes[main], sum(sizes), sum(flops))


def _summarize_one(group: Group, launch: Launch) -> Summary:
    is_product = launch.kernel.startswith(_PRODUCT_KERNELS)
    others = sum(map(_operations, group.members))
    shape = (group.anchor or group.outputs[0]).shape
    moved = sum(
        _elements_moved(group, each.value) * each.value.dtype.itemsize
        for each in launch.bindings
        if each.value
    )
    return Summary(_name(group), launch.kernel, shape, moved, 2 * launch.work if is_product else others)


def _name(group: Group) -> str:
    def label(value: Value) -> str:
        assert value.primitive is not None
        return value.primitive.label

    counts = Counter(sorted(label(each) for each in group.members if each is not group.anchor))
    names = [name if count == 1 else f"{count} {name}" for name, count in counts.items()]
    names[:0] = [label(group.anchor)] if group.anchor else []
    return "+".join(names[:_MOST_NAMES]) + "..." * (len(names) > _MOST_NAMES)


def _operations(value: Value) -> int:
    """One for each element that a step takes in or gives out, whichever is more."""
    if value.op in (*UPDATES, "copy", "gather", "fill"):
        return 0
    return max([value.size, *(each.layout.numel for each in value.operands if isinstance(each, View))])


def _elements_moved(group: Group, value: Value) -> int:
    if value in group.outputs:
        return element_count(value)
    reads = [
        member.size if member.op == "gather" else view.layout.numel
        for member in group.members
        for view in member.operands
        if isinstance(view, View) and view.value is value
    ]
    return min(sum(reads) or value.size, value.size)
