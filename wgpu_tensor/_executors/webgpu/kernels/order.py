"""The order that sorts each row, in one pass for each doubling of the sorted runs."""

from __future__ import annotations

from ...._graph import dtypes
from .ir import Group, Launch, Value
from .shader import Shader
from .tuning import Tuning, ceil_div, next_power_of_two

FIRST_RUN = 32


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    assert group.anchor is not None
    return merge_sort(group, group.anchor.attrs, tuning)


def survivors_of(candidates: int, run: int, kept: int) -> int:
    """How many are left of a row when each run keeps only its first few. The last run may be short."""
    return candidates // run * kept + min(candidates % run, kept)


def merge_sort(group: Group, descending: bool, tuning: Tuning) -> list[Launch]:
    """If the anchor's rows are shorter than its operand's, runs drop what cannot reach them."""
    anchor = group.anchor
    assert anchor is not None
    (source,) = anchor.operands
    length, wanted, kind = source.layout.shape[-1], anchor.shape[-1], source.value.dtype._kind
    rows = anchor.size // wanted
    low, high = "ba" if descending else "ab"
    precedes = f"lt_{kind}({low}, {high})"
    if kind == "f32":
        precedes += f" || (isnan_f32({high}) && !isnan_f32({low}))"

    merges = (ceil_div(length, FIRST_RUN) - 1).bit_length()
    scratch = [Value(dtypes.int32, (rows, length)) for _ in range(2)]
    launches = []
    candidates, run = length, FIRST_RUN
    for number in range(merges + 1):
        new_run = 2 * run if number else run
        kept = min(new_run, next_power_of_two(wanted)) if number < merges else wanted
        survivors = survivors_of(candidates, new_run, kept)
        size = rows * candidates

        shader = Shader(group, "order")
        shader.elements(kind)
        shader.constants(THREADS=tuning.threads, FIRST=number == 0)
        shader.params(size=size, length=length, candidates=candidates, survivors=survivors)
        shader.params(run=run, kept=kept, halvings=(new_run // kept).bit_length() - 1)
        shader.function("precedes(a: Elem, b: Elem) -> bool", precedes)
        shader.load_one("load_value", source)
        if number:
            shader.load_one("load_order", scratch[(number - 1) % 2].whole())
        else:
            shader.function("load_order(i: u32) -> i32", "0i")
        shader.store_one(scratch[number % 2] if number < merges else None)
        launches.append(shader.launch(ceil_div(size, tuning.threads), work=256 * size))
        candidates, run = survivors, kept
    return launches
