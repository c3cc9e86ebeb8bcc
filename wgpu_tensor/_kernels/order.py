"""The order that sorts each row, in one pass for each doubling of the sorted runs."""

from __future__ import annotations

from .._graph import dtypes
from .ir import Group, Launch, Value
from .shader import Shader
from .tuning import Tuning, ceil_div

_FIRST_RUN = 32


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    (source,) = anchor.operands
    length, kind = anchor.shape[-1], source.value.dtype._kind
    low, high = "ba" if anchor.attrs else "ab"
    precedes = f"lt_{kind}({low}, {high})"
    if kind == "f32":
        precedes += f" || (isnan_f32({high}) && !isnan_f32({low}))"

    merges = (ceil_div(length, _FIRST_RUN) - 1).bit_length()
    scratch = [Value(dtypes.int32, anchor.shape) for _ in range(2)]
    launches = []
    for number in range(merges + 1):
        shader = Shader(group, "order")
        shader.elements(kind)
        shader.constants(THREADS=tuning.threads, FIRST=number == 0)
        shader.params(size=anchor.size, length=length, run=_FIRST_RUN << max(number - 1, 0))
        shader.function("precedes(a: Elem, b: Elem) -> bool", precedes)
        shader.load_one("load_value", source)
        if number:
            shader.load_one("load_order", scratch[(number - 1) % 2].whole())
        else:
            shader.function("load_order(i: u32) -> i32", "0i")
        shader.store_one(scratch[number % 2] if number < merges else None)
        launches.append(shader.launch(ceil_div(anchor.size, tuning.threads), work=256 * anchor.size))
    return launches
