"""The kernel for a group that has no anchor."""

from __future__ import annotations

from . import stores
from .expression import Index
from .ir import Group, Launch
from .shader import Shader
from .tuning import Tuning, ceil_div


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    size = stores.element_count(group.outputs[0])
    index = Index.quad("i") if stores.can_store_quads(group) else Index(("i",))
    width = len(index.lanes)

    shader = Shader(group, "elementwise")
    shader.constants(THREADS=tuning.threads, WIDTH=width)
    shader.params(size=size)
    body = shader.body()
    stores.store_outputs(body, group, index)
    shader.function("compute(i: u32)", body=body)
    return [shader.launch(ceil_div(size, width * tuning.threads), work=size * 4 * len(group.members))]
