"""Launches the kernels that factor a panel, or solve a small triangle, in place in their result."""

from __future__ import annotations

import math

from .ir import Group, Launch, Value, View
from .shader import Shader
from .tuning import Tuning, ceil_div, next_power_of_two

# The same on every adapter, because a panel's width is chosen before any tuning is known.
_PANEL_THREADS = 256
_MAX_PANEL_ITERATIONS = 32_768
_PANEL_FILES: dict[str | None, tuple[str, ...]] = {
    "cholesky_panel": ("cholesky_panel", "panel"),
    "lu_panel": ("lu_panel", "panel", "lane_group"),
    "qr_panel": ("qr_panel", "panel", "lane_group"),
}


def tallest_panel(width: int) -> int:
    """The most rows that keep a thread within `_MAX_PANEL_ITERATIONS`.

    QR loops longest: two passes over the rows and a fold, for each pair of columns.
    """
    pairs_of_columns = width * (width + 5) // 2  # copying and norms cost as much as two more columns
    return _PANEL_THREADS * ((_MAX_PANEL_ITERATIONS // pairs_of_columns - 13) // 2)


def _in_place(group: Group, *files: str) -> tuple[Shader, Value]:
    anchor = group.anchor
    assert anchor is not None
    shader = Shader(group, *files, "scalar_complex" if anchor.dtype.is_complex else "scalar_real")
    shader.interface.bind(anchor, None, writable=True, name="work")
    return shader, anchor


def _load_matrices(shader: Shader, name: str, view: View) -> None:
    shader.load_at(f"load_{name}", view)
    shader.matrix_starts(f"{name}_start", view.layout)
    down, across = view.layout.strides[-2:]
    shader.params(**{f"{name}_down": down, f"{name}_across": across})


def lower_panel(group: Group, tuning: Tuning) -> list[Launch]:
    assert group.anchor is not None
    shader, anchor = _in_place(group, *_PANEL_FILES[group.anchor.op])
    (source,) = anchor.operands
    *batch, rows, columns = source.layout.shape
    assert rows <= tallest_panel(columns), "a panel is over the limit"
    count, lanes = math.prod(batch), min(next_power_of_two(rows), _PANEL_THREADS)
    shader.constants(THREADS=_PANEL_THREADS)
    shader.params(count=count, rows=rows, columns=columns, stored_columns=anchor.shape[-2], lanes=lanes)
    if anchor.op == "lu_panel":
        shader.params(pivoting=int(anchor.attrs))
    _load_matrices(shader, "source", source)
    return [shader.launch(ceil_div(count * lanes, _PANEL_THREADS), work=16 * anchor.size * columns)]


def lower_substitute(group: Group, tuning: Tuning) -> list[Launch]:
    shader, anchor = _in_place(group, "substitute")
    rows, columns = anchor.shape[-2:]
    count = anchor.size // rows
    shader.constants(THREADS=tuning.threads)
    shader.params(count=count, rows=rows, columns=columns)
    shader.params(upper=int(anchor.attrs.upper), unit=int(anchor.attrs.unit))
    _load_matrices(shader, "triangle", anchor.operands[0])
    _load_matrices(shader, "right", anchor.operands[1])
    return [shader.launch(ceil_div(count, tuning.threads), work=4 * anchor.size * rows)]


def lower_row_order(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    (pivots,) = anchor.operands
    swaps = pivots.layout.shape[-1]
    shader = Shader(group, "row_order")
    shader.constants(THREADS=tuning.threads)
    shader.params(size=anchor.size, rows=anchor.attrs.rows, swaps=swaps, undone=int(anchor.attrs.undone))
    shader.load_one("load_pivot", pivots)
    shader.store_one()
    return [shader.launch(ceil_div(anchor.size, tuning.threads), work=4 * anchor.size * swaps)]
