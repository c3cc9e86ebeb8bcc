"""Streaming attention: one kernel for many queries, and another for a few."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._graph import dtypes
from .ir import Group, Launch, Value, View
from .shader import Shader
from .tuning import MOST_TURNS, Tuning, ceil_div, round_up

_DECODE_THREADS = 64
_FEWEST_PREFILL_QUERIES = 8
_SHORTEST_PIECE = 256
_STAGED_QUADS = 512  # half of the default workgroup memory


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    queries, value_size = anchor.shape[-2:]
    keys, key_size = anchor.operands[1].layout.shape[-2:]
    rows = anchor.size // value_size
    work = rows * keys * (key_size + value_size)
    if queries < _FEWEST_PREFILL_QUERIES or keys > 2 * MOST_TURNS:
        return _decode(group, anchor, rows, keys, work, tuning)

    threads = tuning.attention_threads
    groups = rows // queries * ceil_div(queries, threads)
    step = min(16, _STAGED_QUADS // (ceil_div(key_size, 4) + ceil_div(value_size, 4)))
    shader = _shader(group, "attention_prefill", anchor.operands, anchor.attrs)
    shader.constants(THREADS=threads, STAGED=tuning.cooperative, STEP=step)
    shader.params(groups=groups)
    shader.store(value_size % 4 == 0)
    return [shader.launch(groups, work)]


def _decode(group: Group, anchor: Value, rows: int, keys: int, work: int, tuning: Tuning) -> list[Launch]:
    value_size = anchor.shape[-1]
    quads = ceil_div(value_size, 4)
    wanted = min(tuning.busy_threads // (rows * _DECODE_THREADS), keys // _SHORTEST_PIECE)
    wanted = min(wanted, tuning.scratch_bytes // (16 * rows * (quads + 1)))
    piece = min(round_up(ceil_div(keys, max(wanted, 1)), _DECODE_THREADS), 2 * MOST_TURNS)
    pieces = ceil_div(keys, piece)
    partials = Value(dtypes.float32, (rows, pieces, quads + 1, 4)) if pieces > 1 else None

    shader = _shader(group, "attention_decode", anchor.operands, anchor.attrs)
    shader.constants(THREADS=_DECODE_THREADS, SPLIT=pieces > 1)
    shader.params(groups=rows * pieces, pieces=pieces, piece=piece)
    shader.store(pieces > 1 or value_size % 4 == 0, partials)
    launches = [shader.launch(rows * pieces, work)]
    if partials is not None:
        merge = Shader(group, "attention_merge")
        merge.constants(THREADS=_DECODE_THREADS, VALUE_SIZE=value_size, VALUE_QUADS=quads)
        merge.params(rows=rows, pieces=pieces)
        merge.load(partials.whole(), whole_quads=True)
        merge.store(value_size % 4 == 0)
        launches.append(merge.launch(ceil_div(rows * quads, _DECODE_THREADS), partials.size))
    return launches


def lower_sweep(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    query, key, value, scale, pair, summary, *mask = anchor.operands
    makes, owns_keys, causal = anchor.attrs
    rows, width = anchor.shape[-2:]
    threads = tuning.attention_threads
    groups = math.prod(anchor.shape[:-2]) * ceil_div(rows, threads)

    shader = _shader(group, "attention_sweep", (query, key, value, scale, *mask), causal=False)
    shader.constants(THREADS=threads, RESULT_SIZE=width, RESULT_QUADS=ceil_div(width, 4))
    shader.constants(
        TOTALS=makes == "totals", SLOPES=makes == "slopes", OWNS_KEYS=owns_keys, TRIANGULAR=causal
    )
    shader.params(groups=groups)
    _describe(shader, "pair", pair)
    shader.load_strided("load_pair", pair, along=-1)
    shader.load_one("load_summary", summary)
    shader.store(width % 4 == 0)
    return [shader.launch(groups, work=3 * groups * threads * math.prod(key.layout.shape[-2:]))]


def _shader(group: Group, file: str, operands: Sequence[Any], causal: bool) -> Shader:
    query, key, value, scale, *mask = operands
    keys, key_size = key.layout.shape[-2:]
    queries, value_size = query.layout.shape[-2], value.layout.shape[-1]

    shader = Shader(group, file, "attention_operands")
    shader.constants(KEY_SIZE=key_size, KEY_QUADS=ceil_div(key_size, 4), CAUSAL=causal)
    shader.constants(VALUE_SIZE=value_size, VALUE_QUADS=ceil_div(value_size, 4))
    shader.params(queries=queries, keys=keys)
    shader.scalar("scale", scale)
    for name, view in (("q", query), ("k", key), ("v", value)):
        _describe(shader, name, view)
        shader.load_strided(f"load_{name}", view, along=-1)
    _describe(shader, "mask", mask[0] if mask else query)
    _define_mask_bias(shader, mask[0] if mask else None)
    return shader


def _describe(shader: Shader, name: str, view: View) -> None:
    shader.matrix_starts(f"{name}_matrix", view.layout)
    shader.params(
        **{f"{name}_row_stride": view.layout.strides[-2], f"{name}_stride": view.layout.strides[-1]}
    )


def _define_mask_bias(shader: Shader, mask: View | None) -> None:
    bias = "0.0"
    if mask is not None:
        shader.load_at("load_mask", mask)
        is_bool = mask.value.dtype is dtypes.bool_
        bias = "select(-infinity_f32(), 0.0, load_mask(i))" if is_bool else "load_mask(i)"
    shader.function("mask_bias(i: u32) -> f32", bias)
