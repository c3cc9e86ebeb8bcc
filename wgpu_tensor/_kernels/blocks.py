"""Gives a shader the decoder of a quantized format."""

from __future__ import annotations

from .._graph.block_formats import RUN, BlockFormat
from .ir import Group, Launch, View
from .shader import Shader
from .tuning import Tuning, ceil_div


def read_blocks(shader: Shader, view: View, format: BlockFormat) -> None:
    """Writes the prelude of shaders/blocks.wgsl."""
    slot = shader.interface.bind(view.value, view.window)
    slot.by_word = True
    shader.constants(BLOCK_BYTES=format.bytes, BLOCK_RUNS=format.weights // RUN)
    shader.params(row_bytes=view.layout.strides[0])
    shader.function("block_word(i: u32) -> u32", f"{slot.name}_word(i)")
    shader.function("row_start(row: u32) -> u32", shader.with_offset(view, "row * params.row_bytes"))
    shader.function(
        "decode(block: u32, run: u32, quad: u32) -> vec4<f32>",
        f"decode_{format.name.lower()}(block, run, quad)",
    )


def lower_dequantize(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    shader = Shader(group, "dequantize", "blocks")
    shader.constants(THREADS=tuning.threads)
    shader.params(quads=anchor.size // 4, row_quads=anchor.shape[-1] // 4)
    read_blocks(shader, anchor.operands[0], anchor.attrs)
    shader.store(whole_quads=True)
    return [shader.launch(ceil_div(anchor.size // 4, tuning.threads), work=anchor.size)]
