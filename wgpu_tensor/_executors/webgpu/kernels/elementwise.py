"""The kernel for a group that has no anchor."""

from __future__ import annotations

from ...._graph.primitives import Cost, Pointwise
from . import stores, transposing
from .expression import Index
from .ir import Group, Launch
from .shader import Shader
from .tuning import Tuning, ceil_div

_MOST_HEAVY_IN_VEC4S = 3


def _is_worth_vec4s(group: Group) -> bool:
    """A long formula is not bound by memory, and four copies of it are four times as slow to compile."""
    if group.is_ragged:
        return False
    heavy = sum(
        isinstance(each.primitive, Pointwise) and each.primitive.cost is Cost.HEAVY for each in group.members
    )
    return heavy <= _MOST_HEAVY_IN_VEC4S or any(each.dtype.itemsize < 4 for each in group.outputs)


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    size = stores.element_count(group.outputs[0])
    index = Index.vec4("i") if stores.can_store_vec4s(group) and _is_worth_vec4s(group) else Index(("i",))
    work = size * 4 * len(group.members) + stores.queueing_work(group.outputs[0])
    if tuning.cooperative and (tiling := transposing.tiling_for(group)):
        return [transposing.launch(group, tiling, index, work, tuning)]

    width = len(index.lanes)
    shader = Shader(group, "elementwise")
    shader.constants(THREADS=tuning.threads, WIDTH=width)
    shader.params(size=size)
    body = shader.body()
    stores.store_outputs(body, group, index)
    shader.function("compute(i: u32)", body=body)
    workgroups = ceil_div(size, width * tuning.threads)
    return [shader.launch(workgroups, work, can_share=True, workgroup_bytes=0)]
