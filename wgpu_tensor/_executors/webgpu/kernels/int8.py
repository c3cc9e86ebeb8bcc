"""The product of int8 matrices, by packed dot products."""

from __future__ import annotations

from .ir import Group, Launch
from .shader import Shader
from .tuning import Tuning, ceil_div


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    (m, n), k = anchor.shape, anchor.operands[0].layout.shape[1]
    rows, (down, across) = min(tuning.register_tile[0], 8), tuning.register_threads
    if m == 1:
        rows, down, across = 1, 1, down * across
    groups = ceil_div(m, down * rows) * ceil_div(n, 4 * across)

    shader = Shader(group, "matmul_int8")
    shader.constants(ROWS=rows, DOWN=down, ACROSS=across)
    shader.params(m=m, n=n, iterations=k // 16, groups=groups)
    for name, view in zip("ab", anchor.operands, strict=True):
        slot = shader.interface.bind(view.value, None)
        slot.by_vector = True
        shader.function(f"{name}_words(i: u32) -> vec4<u32>", f"{slot.name}[i]")
    dot4 = "dot4I8Packed" if tuning.packed_dots else "dot4_of_bytes"
    shader.function("dot4(a: u32, b: u32) -> i32", f"{dot4}(a, b)")
    shader.store(n % 4 == 0)
    return [shader.launch(groups, work=anchor.size * k)]
