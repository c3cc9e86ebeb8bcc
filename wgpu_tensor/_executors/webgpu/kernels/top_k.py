"""The start of the order that sorts each row: keeps the best k of each block, until one block is left."""

from __future__ import annotations

from ...._graph import dtypes
from . import order
from .interface import TYPES
from .ir import Group, Launch, Value
from .reduce import HIGHEST
from .shader import Shader
from .tuning import Tuning, ceil_div, next_power_of_two

_BLOCK = 1024  # 12 KiB, with 64-bit keys
_KEYS = {"f32": "sort_key_f32(x)", "bool": "i32(x)", "i32": "x", "i64": "x"}
_WORK_PER_SLOT = 512


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    (source,) = anchor.operands
    k, largest = anchor.attrs
    rows, length = anchor.size // k, source.layout.shape[-1]
    # A pass must at least halve a row. The merge sort needs no barriers, and only one pass for a short row.
    if not tuning.cooperative or 2 * k > _BLOCK or length <= order.FIRST_RUN:
        return order.merge_sort(group, largest, tuning)

    launches: list[Launch] = []
    candidates, earlier = length, None
    while earlier is not None or not launches:
        segment = min(next_power_of_two(candidates), _BLOCK)
        segments = ceil_div(candidates, segment)
        survivors = order.survivors_of(candidates, segment, k)
        kept = Value(dtypes.int32, (rows, survivors)) if segments > 1 else None

        shader = Shader(group, "top_k")
        shader.constants(THREADS=tuning.threads, BLOCK=_BLOCK, FIRST=earlier is None)
        shader.params(rows=rows, length=length, candidates=candidates, survivors=survivors)
        shader.params(k=k, run=next_power_of_two(k), segment=segment, segments=segments)
        _define_keys(shader, source.value.dtype._kind, largest)
        shader.load_one("load_value", source)
        if earlier is None:
            shader.function("load_candidate(i: u32) -> i32", "0i")
        else:
            shader.load_one("load_candidate", earlier.whole())
        shader.store_one(kept)
        slots = rows * segments * segment
        launches.append(shader.launch(ceil_div(slots, _BLOCK), work=_WORK_PER_SLOT * slots))
        candidates, earlier = survivors, kept
    return launches


def _define_keys(shader: Shader, kind: str, largest: bool) -> None:
    key_kind = "i64" if kind == "i64" else "i32"
    shader.alias("Key", TYPES[key_kind])
    shader.function(f"key_of(x: {TYPES[kind]}) -> Key", f"~{_KEYS[kind]}" if largest else _KEYS[kind])
    shader.function("worst_key() -> Key", HIGHEST[key_kind])
    shader.function("is_lower(a: Key, b: Key) -> bool", f"lt_{key_kind}(a, b)")
