"""Softmax and the norms: one kernel over whole rows, or two where the rows are few and long."""

from __future__ import annotations

from ...._graph import dtypes
from .ir import Group, Launch, Value
from .reduce import SUBGROUP_SUM, SubgroupFold, include_lane_group, lane_group_size
from .shader import Shader
from .tuning import Tuning, ceil_div, round_up

_LONGEST_UNSPLIT = 1 << 14  # a model's hidden size, for which a second dispatch costs more than it saves
_WORK_PER_ELEMENT = 32
_SOFTMAX_FOLD = SubgroupFold(
    "select(subgroupAdd(value), subgroupMax(value), stage == MAXIMUM)",
    "select(0.0, LOWEST_F32, stage == MAXIMUM)",
)


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    length = anchor.shape[-1]
    rows = anchor.size // length
    pieces = min(tuning.busy_threads // (rows * tuning.threads), tuning.threads)
    if tuning.cooperative and length > _LONGEST_UNSPLIT and pieces > 1:
        return _split(group, anchor, round_up(ceil_div(length, pieces), 4 * tuning.threads), tuning)

    lanes = lane_group_size(rows, ceil_div(length, 4), tuning)
    shader, threads = _row_shader(group, anchor, "rows_whole", lanes, tuning)
    shader.store(whole_vec4s=length % 4 == 0)
    return [
        shader.launch(
            ceil_div(rows * lanes, threads), _WORK_PER_ELEMENT * anchor.size, workgroup_bytes=4 * threads
        )
    ]


def _split(group: Group, anchor: Value, piece: int, tuning: Tuning) -> list[Launch]:
    length = anchor.shape[-1]
    pieces = ceil_div(length, piece)
    tasks = anchor.size // length * pieces
    summaries = Value(dtypes.float32, (tasks, 4))
    launches = []
    for is_first in (True, False):
        shader, _ = _row_shader(group, anchor, "rows_split", tuning.threads, tuning)
        shader.constants(FIRST=is_first)
        shader.params(pieces=pieces, piece=piece)
        if is_first:
            shader.function("load_statistic(i: u32) -> f32", "0.0")
            shader.store(whole_vec4s=True, scratch=summaries)
        else:
            shader.load_one("load_statistic", summaries.whole())
            shader.store(whole_vec4s=length % 4 == 0)
        launches.append(shader.launch(tasks, work=_WORK_PER_ELEMENT * anchor.size // 2))
    return launches


def _row_shader(group: Group, anchor: Value, runner: str, lanes: int, tuning: Tuning) -> tuple[Shader, int]:
    """A kernel that lacks only its `store`, and the size of its workgroups."""
    length = anchor.shape[-1]
    if anchor.op == "softmax":
        shader = Shader(group, "softmax", "rows", runner)
        shader.constants(LOGARITHM=anchor.attrs)
    else:
        shader = Shader(group, "normalize", "rows", runner)
        shader.constants(CENTRED=anchor.attrs)
        shader.scalar("epsilon", anchor.operands[1])
    fold = _SOFTMAX_FOLD if anchor.op == "softmax" else SUBGROUP_SUM
    threads = include_lane_group(shader, lanes, "f32", tuning, fold)
    shader.constants(RAGGED=length % 4 != 0 or group.is_ragged)
    shader.params(rows=anchor.size // length, length=length)
    shader.load(anchor.operands[0], whole_vec4s=length % 4 == 0)
    return shader, threads
