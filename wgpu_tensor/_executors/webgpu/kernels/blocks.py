"""Gives a shader the decoder of a quantized format."""

from __future__ import annotations

import math

from ...._graph.block_formats import RUN, BlockFormat
from .ir import Group, Launch, View
from .shader import Shader
from .tuning import Tuning, ceil_div

_RUN_OFFSETS = {"Q4_1": 1, "Q5_1": 1, "Q2_K": 2, "Q4_K": 1, "Q5_K": 1}
_CODEBOOKS = ("IQ4_NL", "IQ4_XS", "MXFP4")


def runs_at_a_time(view: View, format: BlockFormat) -> int:
    """How many runs of a row share their scales' words, or make up whole words between them."""
    if format.weights > RUN:
        return 4
    runs = 4 if format.bytes % 2 else 2
    divides_rows = view.layout.shape[-1] % (runs * format.bytes) == 0
    return runs if divides_rows and view.aligned and math.gcd(*view.layout.strides[:-1]) % 4 == 0 else 1


def read_blocks(
    shader: Shader, view: View, format: BlockFormat, twin: View | None = None, runs: int = 1
) -> None:
    """Writes the prelude of shaders/quantized/blocks.wgsl. `twin` is a second matrix of the same layout."""
    twin = twin or view
    shader.constants(BLOCK_BYTES=format.bytes, BLOCK_RUNS=format.weights // RUN, RUNS=runs)
    shader.constants(RUN_OFFSETS=_RUN_OFFSETS.get(format.name, 0))
    if format.name in _CODEBOOKS:
        shader.include("codebooks")
    shader.params(row_bytes=view.layout.strides[-2])
    # Only with several runs is `i` a constant, so that picking a word out of a vector is free.
    by_vector = runs > 1 and format.bytes % 16 == 0 and view.offset is None and twin.offset is None

    def word(each: View) -> str:
        slot = shader.interface.bind(each.value, each.chunk)
        slot.by_word = True
        slot.by_vector |= by_vector
        return f"{slot.name}[first / 4u + i / 4u][i % 4u]" if by_vector else f"{slot.name}[first + i]"

    body = shader.body()
    if twin is not view:
        body.lines.append(f"if is_twin {{ return {word(twin)}; }}")
    shader.function("block_word(is_twin: bool, first: u32, i: u32) -> u32", word(view), body)
    starts = ", ".join(shader.with_offset(each, "row * params.row_bytes") for each in (view, twin))
    shader.function("row_start(is_twin: bool, row: u32) -> u32", f"select({starts}, is_twin)")
    name = format.name.lower()
    shader.function(
        "codes(run: Run, half: u32, vec_index: u32) -> vec4<f32>", f"codes_{name}(run, half, vec_index)"
    )
    shader.function("levels(run: Run, half: u32) -> Levels", f"levels_{name}(run, half)")


def lower_dequantize(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    shader = Shader(group, "dequantize", "blocks")
    shader.constants(THREADS=tuning.threads)
    shader.params(vec4s=anchor.size // 4, row_vec4s=anchor.shape[-1] // 4)
    read_blocks(shader, anchor.operands[0], anchor.attrs)
    decoder = "exact_mxfp4" if anchor.attrs.name == "MXFP4" else "run_vec4"
    shader.function(
        "dequantized(run: Run, half: u32, vec_index: u32) -> vec4<f32>", f"{decoder}(run, half, vec_index)"
    )
    shader.store(whole_vec4s=True)
    return [shader.launch(ceil_div(anchor.size // 4, tuning.threads), work=anchor.size)]
