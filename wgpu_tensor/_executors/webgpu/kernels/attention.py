"""Attention that never stores its scores: for many queries, for a few, and for the backward pass."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...._graph import dtypes
from .ir import Group, Launch, Value, View
from .shader import Shader
from .tuning import MAX_ITERATIONS, Tuning, ceil_div, next_power_of_two, round_up

_FEWEST_PREFILL_QUERIES = 8
_MOST_DECODED_ROWS = 8
_TILE_THREADS = 128
_STREAM_THREADS = 16
_MERGE_THREADS = 64
_SHORTEST_PIECE = 256
_LONGEST_PIECE = 4 * MAX_ITERATIONS
_MOST_UNSKIPPED_KEYS = 256  # under FXC, where skipping hidden tiles adds a fifth to the compile time
_MOST_PIECES = 32  # when keys are split only to fill the device


class _Schedule(NamedTuple):
    files: tuple[str, ...]
    constants: dict[str, int]
    rows: int  # that a workgroup computes
    keys: int  # that a workgroup takes at a time
    workgroup_bytes: int | None = None


def _vec4s(view: View) -> int:
    return ceil_div(view.layout.shape[-1], 4)


def _streamed(file: str) -> _Schedule:
    return _Schedule((file,), {"THREADS": _STREAM_THREADS, "VEC4S_READ": 1}, _STREAM_THREADS, 1)


def _tiled(file: str, key: View, result_vec4s: int, is_masked: bool, tuning: Tuning) -> _Schedule:
    across = 8 if result_vec4s <= 32 else 16  # so that a thread has at most four blocks of results
    down, iterations = _TILE_THREADS // across, ceil_div(result_vec4s, across)
    depth = 8 if _vec4s(key) > 4 else 4
    value_room = 256 if tuning.workgroup_bytes < 32 << 10 else 512  # in vec4s
    step = min(next_power_of_two(value_room // (4 * across * iterations) + 1) // 2, 4)
    constants = {
        "THREADS": _TILE_THREADS,
        "DOWN": down,
        "ACROSS": across,
        "RESULT_ITERATIONS": iterations,
        "MASKED": is_masked and not (tuning.rolled and key.layout.shape[-2] <= _MOST_UNSKIPPED_KEYS),
        "DEPTH_VEC4S": depth,
        "STEP_VEC4S": step,
        "ROLLED": tuning.rolled,
        "VEC4S_READ": across,
        "OWN_ITERATIONS": 4 * down * depth // _TILE_THREADS,
        "OTHER_ITERATIONS": 4 * across * depth // _TILE_THREADS,
        "STEP_ITERATIONS": ceil_div(4 * step * across * iterations, _TILE_THREADS),
    }
    return _Schedule((file, "attention_tiles"), constants, 4 * down, 4 * across)


def _decoded(key: View, value: View, family_rows: int, tuning: Tuning) -> _Schedule:
    rows = ceil_div(family_rows, ceil_div(family_rows, _MOST_DECODED_ROWS))
    widest = max(_vec4s(key), _vec4s(value))
    # Enough lanes that each holds at most four vec4s of a head, and 16 of output.
    lanes = next_power_of_two(max(min(widest, 8), ceil_div(widest, 4), ceil_div(rows * widest, 16)))
    threads = max(lanes, next_power_of_two(widest), 8)
    if tuning.cooperative:
        threads = 128 if rows <= 4 or tuning.workgroup_bytes >= 32 << 10 else 64
    if 16 * rows * (threads + round_up(widest, lanes)) + 8 * threads > tuning.workgroup_bytes:
        return _decoded(key, value, ceil_div(rows, 2), tuning)
    value_iterations = ceil_div(_vec4s(value), lanes)
    constants = {
        "THREADS": threads,
        "LANES": lanes,
        "QUERIES": rows,
        "VEC4S_READ": lanes,
        "KEY_ITERATIONS": ceil_div(_vec4s(key), lanes),
        "VALUE_ITERATIONS": value_iterations,
        "OUTPUTS": rows * value_iterations,
    }
    room = 16 * (threads * max(rows, value_iterations) + rows * round_up(widest, lanes)) + 8 * threads
    return _Schedule(("attention_decode",), constants, rows, 4 * threads // lanes, room)


def _heads_that_share(key: View, value: View) -> int:
    """How many neighbouring matrices of the batch have the very same keys and values."""
    heads = 1
    for dim in reversed(range(key.layout.ndim - 2)):
        size = key.layout.shape[dim]
        if size > 1 and (key.layout.strides[dim] or value.layout.strides[dim]):
            break
        heads *= size
    return heads


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    _, key, value, _, *mask = anchor.operands
    family_rows, value_size = anchor.shape[-2:]
    keys, key_size = key.layout.shape[-2:]
    rows = anchor.size // value_size
    if family_rows < _FEWEST_PREFILL_QUERIES:
        family_rows *= _heads_that_share(key, value)
        schedule = _decoded(key, value, family_rows, tuning)
    elif tuning.cooperative:
        schedule = _tiled("attention_prefill", key, _vec4s(value), bool(mask), tuning)
    else:
        schedule = _streamed("attention_streamed")
    family_blocks = ceil_div(family_rows, schedule.rows)
    blocks = rows // family_rows * family_blocks

    wanted = tuning.busy_threads // (2 * blocks * schedule.constants["THREADS"])
    piece = ceil_div(keys, max(min(wanted, keys // _SHORTEST_PIECE, _MOST_PIECES), 1))
    piece = min(round_up(piece, schedule.keys), _LONGEST_PIECE)
    pieces = ceil_div(keys, piece)
    # Where the pieces' results would not all fit in the scratch space, successive launches reuse it.
    row_shape = (pieces, _vec4s(value) + 1, 4)
    fitting = max(tuning.scratch_bytes // (4 * schedule.rows * math.prod(row_shape)), 1)
    step = blocks if pieces == 1 else min(blocks, fitting)
    partials = Value(dtypes.float32, (min(step * schedule.rows, rows), *row_shape)) if pieces > 1 else None

    def first_row(block: int) -> int:
        return block // family_blocks * family_rows + block % family_blocks * schedule.rows

    launches = []
    for first in range(0, blocks, step):
        count = min(step, blocks - first)
        own_rows = range(first_row(first), first_row(first + count))
        shader = _shader(group, schedule, anchor.operands, anchor.attrs)
        shader.include("attention_tasks")
        shader.constants(SPLIT=pieces > 1, OWNS_KEYS=False)
        shader.params(groups=count * pieces, pieces=pieces, piece=piece, family_rows=family_rows)
        shader.params(first_block=first, first_row=own_rows.start, first_key=0)
        shader.store(pieces > 1 or value_size % 4 == 0, partials)
        work = len(own_rows) * keys * (key_size + value_size)
        launches.append(shader.launch(count * pieces, work, workgroup_bytes=schedule.workgroup_bytes))
        if partials is not None:
            launches.append(_merge(group, partials, own_rows, value_size))
    return launches


def _merge(group: Group, partials: Value, rows: range, value_size: int) -> Launch:
    vec4s = ceil_div(value_size, 4)
    shader = Shader(group, "attention_merge")
    shader.constants(THREADS=_MERGE_THREADS, VALUE_SIZE=value_size, VALUE_VEC4S=vec4s)
    shader.params(first_row=rows.start, rows=len(rows), pieces=partials.shape[1])
    shader.load(partials.whole(), whole_vec4s=True)
    shader.store(value_size % 4 == 0)
    return shader.launch(ceil_div(len(rows) * vec4s, _MERGE_THREADS), partials.size)


def lower_sweep(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    query, key, value, scale, pair, summary, *mask = anchor.operands
    makes, owns_keys, causal, first_key = anchor.attrs
    rows, width = anchor.shape[-2:]
    if tuning.cooperative:
        schedule = _tiled("attention_sweep", key, ceil_div(width, 4), bool(mask), tuning)
    else:
        schedule = _streamed("attention_sweep_streamed")
    groups = math.prod(anchor.shape[:-2]) * ceil_div(rows, schedule.rows)

    shader = _shader(group, schedule, (query, key, value, scale, *mask), causal)
    shader.include("attention_backward")
    shader.constants(RESULT_SIZE=width, RESULT_VEC4S=ceil_div(width, 4))
    shader.constants(TOTALS=makes == "totals", SLOPES=makes == "slopes", OWNS_KEYS=owns_keys)
    shader.params(groups=groups, first_key=first_key)
    _describe(shader, "pair", pair)
    shader.load_line("load_pair", pair, along=-1)
    _describe(shader, "summary", summary)
    shader.load_at("load_summary", summary)
    shader.store(width % 4 == 0)
    return [shader.launch(groups, work=3 * groups * schedule.rows * math.prod(key.layout.shape[-2:]))]


def _shader(group: Group, schedule: _Schedule, operands: Sequence[Any], causal: bool) -> Shader:
    query, key, value, scale, *mask = operands
    keys, key_size = key.layout.shape[-2:]

    shader = Shader(group, *schedule.files, "attention_operands")
    shader.constants(KEY_SIZE=key_size, KEY_VEC4S=_vec4s(key), CAUSAL=causal, **schedule.constants)
    shader.constants(VALUE_SIZE=value.layout.shape[-1], VALUE_VEC4S=_vec4s(value))
    shader.params(queries=query.layout.shape[-2], keys=keys)
    shader.scalar("scale", scale)
    for name, view in (("q", query), ("k", key), ("v", value)):
        _describe(shader, name, view)
        shader.load_line(f"load_{name}", view, along=-1)
    _describe(shader, "mask", mask[0] if mask else query)
    _define_mask_bits(shader, mask[0] if mask else None, schedule.keys == 1)
    return shader


def _define_mask_bits(shader: Shader, mask: View | None, is_streamed: bool) -> None:
    shader.constants(STREAMED=is_streamed)
    bits = "vec4(0u)"
    if mask is not None:
        kind, constructor = ("bool", "array") if mask.value.dtype is dtypes.bool_ else ("float", "vec4")
        if is_streamed:
            shader.load_at("load_mask", mask)
            loaded = f"{constructor}({', '.join(['load_mask(start + key * params.mask_stride)'] * 4)})"
        else:
            shader.load_line("load_mask", mask, along=-1)
            loaded = "load_mask(start, params.mask_stride, params.keys, key / 4u)"
        bits = f"{kind}_mask_bits({loaded})"
    shader.function("mask_bits(start: u32, key: u32) -> vec4<u32>", bits)


def _describe(shader: Shader, name: str, view: View) -> None:
    shader.matrix_starts(f"{name}_matrix", view.layout)
    shader.params(
        **{f"{name}_row_stride": view.layout.strides[-2], f"{name}_stride": view.layout.strides[-1]}
    )
