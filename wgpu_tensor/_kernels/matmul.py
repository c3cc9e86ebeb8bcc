"""Chooses a matmul kernel by shape, strides and adapter."""

from __future__ import annotations

import math
from typing import NamedTuple

from .._graph import dtypes
from .._graph.block_formats import RUN
from .._graph.layout import Layout, layout_of, permuted, reshaped
from .._graph.primitives import MATMUL, PATCH_MATMUL, QUANTIZED_MATMUL
from .blocks import read_blocks
from .ir import Group, Launch, Value, View
from .reduce import Extent, reduce
from .shader import Shader
from .tuning import MOST_TURNS, Tuning, ceil_div, next_power_of_two, round_up

_GEMV_ROWS = 4
_SHORTEST_PIECE = 256
_MOST_PIECES = 64
_NARROW_COLUMNS = 16
_SHORTEST_SHARED_K = 64
# A running sum's error grows with its length, so a very long one is cut up for accuracy's sake too.
_LONGEST_SUM = 8192
_ACCURATE_PIECE = 1024
_FILES_FOR_B = {
    MATMUL: ["matmul_strided"],
    PATCH_MATMUL: ["matmul_patches"],
    QUANTIZED_MATMUL: ["matmul_blocks", "blocks"],
}


class _Variant(NamedTuple):
    files: list[str]
    constants: dict[str, int]
    rows: int  # of a tile
    columns: int
    threads: int  # that share it
    depth: int  # how far along k one turn goes
    a_along_k: bool
    can_share: bool = True  # a dispatch; not with much workgroup memory
    tiles_per_group: int = 1


def _lies_along(layout: Layout, dim: int, other: int) -> bool:
    """Whether `dim` is the better of a matrix's two dims in which to read quads."""
    if layout.shape[other] == 1 or layout.shape[dim] == 1:
        return layout.shape[other] == 1
    return abs(layout.strides[dim]) <= abs(layout.strides[other]) or layout.strides[other] == 0


def _choose(batch: int, m: int, n: int, k: int, a_along_k: bool, b_along_k: bool, tuning: Tuning) -> _Variant:
    is_narrow = n <= _NARROW_COLUMNS and batch * ceil_div(m, 4) >= 8
    if tuning.cooperative and m <= _GEMV_ROWS and b_along_k and (k >= _SHORTEST_SHARED_K or not is_narrow):
        rows = next_power_of_two(m)
        return _Variant(
            ["gemv"], {"ROWS": rows, "THREADS": 128, "LANES": 32}, rows, 16, 128, 4, True, rows < 4
        )
    if tuning.cooperative and m >= 48 and n >= 48:
        rows = tuning.staged_rows or (8 if batch * m * n >= 32 * tuning.busy_threads else 4)
        constants = {"ROWS": rows, "A_TURNS": rows // 4}
        return _Variant(["matmul_staged"], constants, 16 * rows, 64, 256, 16, a_along_k, can_share=False)

    rows, quads = tuning.register_tile
    down, across = tuning.register_threads
    # Four sizes of tile only: each is another shader to compile.
    if m <= _GEMV_ROWS or is_narrow:
        rows, quads, down, across = (1 if m == 1 else 4), 1, 1, down * across
    elif n <= 4 * across or m * n < 4096:
        rows, quads = 4, 1
    elif batch * m * n * k < tuning.large_product:
        rows, quads = min(rows, 8), 1
    a_along_k = a_along_k or rows < 4
    constants = {
        "OWN_TILES": is_narrow,
        "ROWS": rows,
        "QUADS": quads,
        "RESULTS": rows * quads,
        "DOWN": down,
        "ACROSS": across,
        "ROWS_ALONG_K": rows if a_along_k else 0,
        "BLOCKS_ALONG_M": 0 if a_along_k else rows // 4,
    }
    if is_narrow:
        return _Variant(["matmul_registers"], constants, rows, 4, 1, 4, a_along_k, tiles_per_group=across)
    return _Variant(
        ["matmul_registers"], constants, down * rows, across * 4 * quads, down * across, 4, a_along_k
    )


def _gemv_of_blocks(m: int, k: int, tuning: Tuning) -> _Variant:
    rows = next_power_of_two(m)
    threads, lanes = (128, 32 if k >= 64 * RUN else 8) if tuning.cooperative else (8, 1)
    constants = {"ROWS": rows, "THREADS": threads, "LANES": lanes, "COOPERATIVE": tuning.cooperative}
    return _Variant(
        ["gemv_blocks", "team"], constants, rows, 4 * threads // lanes, threads, RUN, True, rows < 4
    )


def _piece_length(k: int, tiles: int, results: int, variant: _Variant, tuning: Tuning) -> int:
    """Splits k when there are too few tiles to fill the device, or too many turns for one thread."""
    wanted = min(tuning.busy_threads // (4 * tiles * variant.threads), k // _SHORTEST_PIECE, _MOST_PIECES)
    if k > _LONGEST_SUM * variant.constants.get("LANES", 1):
        wanted = max(wanted, k // _ACCURATE_PIECE)
    pieces = min(wanted, tuning.scratch_bytes // (4 * results))
    return min(round_up(ceil_div(k, max(pieces, 1)), max(variant.depth, 16)), 4 * MOST_TURNS)


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None and anchor.primitive is not None
    a, b = anchor.operands
    m, k = a.layout.shape[-2:]
    batch = math.prod(a.layout.shape[:-2])
    n = anchor.size // (batch * m)
    kind = anchor.primitive
    if kind is PATCH_MATMUL and (plain := _as_matrices(b, a.layout.ndim - 2, anchor.attrs)):
        kind, b = MATMUL, plain
    if kind is MATMUL and n == 1 and m > _GEMV_ROWS and k >= _SHORTEST_SHARED_K:
        # A column lies in memory as a row does, and the kernels are made for few rows.
        a, b, m, n = _transposed(b), _transposed(a), 1, m
    is_packed = kind is QUANTIZED_MATMUL
    b_along_k = anchor.attrs.transposed if is_packed else kind is MATMUL and _lies_along(b.layout, -2, -1)
    if is_packed and b_along_k and m <= _GEMV_ROWS:
        variant = _gemv_of_blocks(m, k, tuning)
    else:
        variant = _choose(batch, m, n, k, _lies_along(a.layout, -1, -2), b_along_k, tuning)
    tiles = batch * ceil_div(m, variant.rows) * ceil_div(n, variant.columns)
    piece = _piece_length(k, tiles, anchor.size, variant, tuning)
    pieces = ceil_div(k, piece)
    partials = Value(dtypes.float32, (pieces, anchor.size)) if pieces > 1 else None

    shader = Shader(group, *variant.files, "matmul_operands", *_FILES_FOR_B[kind])
    shader.constants(A_ALONG_K=variant.a_along_k, B_ALONG_K=b_along_k, RAGGED_K=k % variant.depth != 0)
    shader.constants(**variant.constants)
    is_half = tuning.half_tiles and a.value.dtype is b.value.dtype is dtypes.float16
    shader.alias("Staged", "f16" if is_half and "matmul_staged" in variant.files else "f32")
    shader.params(m=m, n=n, k=k, batch=batch, piece=piece, groups=tiles * pieces)
    shader.params(a_row_stride=a.layout.strides[-2], a_k_stride=a.layout.strides[-1])
    shader.matrix_starts("a_matrix", a.layout)
    shader.load_strided("load_a", a, along=-1 if variant.a_along_k else -2)
    if is_packed:
        shader.params(lanes=variant.constants.get("LANES", 1))
        read_blocks(shader, b, anchor.attrs.format)
    elif kind is PATCH_MATMUL:
        _read_patches(shader, b, a.layout.ndim - 2, anchor.attrs)
    else:
        shader.params(b_k_stride=b.layout.strides[-2], b_column_stride=b.layout.strides[-1])
        shader.matrix_starts("b_matrix", b.layout)
        shader.load_strided("load_b", b, along=-2 if b_along_k else -1)
    shader.store(n % 4 == 0, partials)
    launches = [
        shader.launch(ceil_div(tiles * pieces, variant.tiles_per_group), anchor.size * k, variant.can_share)
    ]
    if partials is not None:
        launches += reduce(group, partials.whole(), Extent(1, pieces, anchor.size), "add", tuning)
    return launches


def _transposed(view: View) -> View:
    *batch, rows, columns = range(view.layout.ndim)
    return view._replace(layout=permuted(view.layout, (*batch, columns, rows)))


def _as_matrices(patches: View, batch_dims: int, k_dims: int) -> View | None:
    """The patches of a 1x1 convolution are plain matrices, which load by quads."""
    shape, end = patches.layout.shape, batch_dims + k_dims
    plain = reshaped(
        patches.layout, (*shape[:batch_dims], math.prod(shape[batch_dims:end]), math.prod(shape[end:]))
    )
    return None if plain is None else patches._replace(layout=plain)


def _read_patches(shader: Shader, view: View, batch_dims: int, k_dims: int) -> None:
    end = batch_dims + k_dims
    for name, dims in (
        ("b_matrix", slice(batch_dims)),
        ("b_row", slice(batch_dims, end)),
        ("b_column", slice(end, None)),
    ):
        shader.distances(name, layout_of(view.layout.shape[dims], view.layout.strides[dims]))
    shader.load_at("load_b", view)
