"""Softmax and the norms: one kernel each, over whole rows."""

from __future__ import annotations

from .._graph.primitives import SOFTMAX
from .ir import Group, Launch
from .reduce import SUBGROUP_SUM, SubgroupFold, join_team, team_size
from .shader import Shader
from .tuning import Tuning, ceil_div

_SOFTMAX_FOLD = SubgroupFold(
    "select(subgroupAdd(value), subgroupMax(value), stage == MAXIMUM)",
    "select(0.0, LOWEST_F32, stage == MAXIMUM)",
)


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    length = anchor.shape[-1]
    rows = anchor.size // length
    lanes = team_size(rows, ceil_div(length, 4), tuning)

    if anchor.primitive is SOFTMAX:
        shader = Shader(group, "softmax", "rows")
        shader.constants(LOGARITHM=anchor.attrs)
    else:
        shader = Shader(group, "normalize", "rows")
        shader.constants(CENTRED=anchor.attrs)
        shader.scalar("epsilon", anchor.operands[1])
    fold = _SOFTMAX_FOLD if anchor.primitive is SOFTMAX else SUBGROUP_SUM
    threads = join_team(shader, lanes, "f32", tuning, fold)
    shader.constants(RAGGED=length % 4 != 0)
    shader.params(rows=rows, length=length)
    shader.load(anchor.operands[0], whole_quads=length % 4 == 0)
    shader.store(whole_quads=length % 4 == 0)
    return [shader.launch(ceil_div(rows * lanes, threads), work=32 * anchor.size)]
