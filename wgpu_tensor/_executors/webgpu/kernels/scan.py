"""Running sums, over a view seen as [outer, length, inner].

No workgroup may wait for another, so a long scan is cut into pieces: their totals are summed and scanned
first, and each piece then starts from what is carried to it.
"""

from __future__ import annotations

import math

from .ir import Group, Launch, Value, View
from .reduce import Extent, define_combine, fold_pieces, partials_of
from .shader import Shader
from .tuning import Tuning, ceil_div, next_power_of_two

_MOST_STEPS = 128  # of elements or tiles in a piece; rounding errors grow with them
_MOST_UNSPLIT_TILES = 8  # one workgroup scans this many faster than two more dispatches would


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    (source,) = anchor.operands
    return _scan(group, source, Extent.around(anchor.shape, anchor.attrs, anchor.attrs + 1), tuning)


def _scan(
    group: Group, source: View, extent: Extent, tuning: Tuning, into: Value | None = None
) -> list[Launch]:
    if tuning.cooperative and extent.inner == 1:
        lanes = min(next_power_of_two(ceil_div(extent.length, 4)), tuning.threads)
        piece = _tiled_piece_length(extent, lanes, tuning)
        shader = Shader(group, "scan_tiles")
        shader.params(lanes=lanes)
        shader.load(source, whole_vec4s=extent.length % 4 == 0)
        shader.store(extent.length % 4 == 0, into)
    else:
        lanes, piece = 1, _MOST_STEPS
        shader = Shader(group, "scan")
        shader.params(inner=extent.inner)
        shader.load_one("load_one", source)
        shader.store_one(into)

    pieces = ceil_div(extent.length, piece)
    tasks = extent.outer * pieces * extent.inner
    kind = source.value.dtype._kind
    shader.elements(kind)
    shader.constants(THREADS=tuning.threads)
    define_combine(shader, "add", kind)
    shader.params(tasks=tasks, pieces=pieces, piece=piece, length=extent.length)
    launches = []
    if pieces > 1:
        totals, carries = partials_of(source, extent, piece), partials_of(source, extent, piece)
        launches.append(fold_pieces(group, source, extent, piece, "add", tuning, totals))
        launches += _scan(group, totals.whole(), Extent(*totals.shape), tuning, carries)
        shader.load_one("load_carry", carries.whole())
    else:
        shader.function("load_carry(i: u32) -> Elem", "identity()")
    return [*launches, shader.launch(ceil_div(tasks * lanes, tuning.threads), work=4 * math.prod(extent))]


def _tiled_piece_length(extent: Extent, lanes: int, tuning: Tuning) -> int:
    tiles = ceil_div(extent.length, 4 * lanes)
    if tiles > _MOST_UNSPLIT_TILES:
        pieces = max(tuning.busy_threads // (extent.outer * lanes), ceil_div(tiles, _MOST_STEPS))
        tiles = ceil_div(tiles, pieces)
    return tiles * 4 * lanes
