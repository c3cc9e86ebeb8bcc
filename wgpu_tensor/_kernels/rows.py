"""Softmax and the norms: one kernel each, over whole rows."""

from __future__ import annotations

from .._graph.primitives import SOFTMAX
from .ir import Group, Launch
from .reduce import join_team, team_size
from .shader import Shader
from .tuning import Tuning, ceil_div


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    length = anchor.shape[-1]
    rows = anchor.size // length
    lanes = team_size(rows, ceil_div(length, 4), tuning)

    if anchor.primitive is SOFTMAX:
        shader = Shader(group, "softmax", "rows", "team")
        shader.constants(LOGARITHM=anchor.attrs)
    else:
        shader = Shader(group, "normalize", "rows", "team")
        shader.constants(CENTRED=anchor.attrs)
        shader.scalar("epsilon", anchor.operands[1])
    join_team(shader, lanes, "f32", tuning)
    shader.constants(RAGGED=length % 4 != 0)
    shader.params(rows=rows, length=length)
    shader.load(anchor.operands[0], whole_quads=length % 4 == 0)
    shader.store(whole_quads=length % 4 == 0)
    return [shader.launch(ceil_div(rows * lanes, tuning.threads), work=32 * anchor.size)]
