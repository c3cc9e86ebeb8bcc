"""The direct kernel for depthwise convolutions, whose sums are too short for a matmul's tiles."""

from __future__ import annotations

from .ir import Group, Launch
from .shader import Shader
from .tuning import Tuning, ceil_div


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    x, weight = anchor.operands
    images, channels, rows, columns = anchor.shape
    taps_down, taps = weight.layout.shape[-2:]
    stride, dilation, (top, left), _ = anchor.attrs
    row_vec4s = ceil_div(columns, 4)
    tasks = images * channels * rows * row_vec4s

    shader = Shader(group, "depthwise")
    shader.constants(THREADS=tuning.threads, TAPS=taps, STRIDE=stride[1], DILATION=dilation[1])
    shader.constants(SPAN=anchor.attrs.span(taps))
    shader.params(tasks=tasks, row_vec4s=row_vec4s, channels=channels, rows=rows, columns=columns)
    shader.params(multiplier=channels // x.layout.shape[1], height=x.layout.shape[2], width=x.layout.shape[3])
    shader.params(taps_down=taps_down, stride_down=stride[0], dilation_down=dilation[0], top=top, left=left)
    shader.params(x_row_stride=x.layout.strides[2], x_column_stride=x.layout.strides[3])
    shader.matrix_starts("x_plane", x.layout)
    shader.load_at("load_x", x)
    shader.load_one("load_weight", weight)
    shader.store(columns % 4 == 0)
    return [shader.launch(ceil_div(tasks, tuning.threads), work=anchor.size * taps_down * taps)]
