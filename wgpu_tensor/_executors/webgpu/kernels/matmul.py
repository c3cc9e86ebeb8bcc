"""Matrix products: of plain matrices, with the patches of an image, and with quantized weights."""

from __future__ import annotations

import math
from collections.abc import Hashable

from ...._graph import dtypes
from ...._graph.layout import Layout, permuted
from .blocks import read_blocks, runs_at_a_time
from .experts import choose_experts
from .ir import Group, Launch, Value, View
from .matmul_schedule import (
    GEMV_ROWS,
    LONGEST_SUM,
    SHORTEST_SHARED_K,
    SMALL_WEIGHTS,
    Product,
    choose,
    piece_length,
)
from .patches import Patches
from .reduce import Extent, reduce
from .shader import Shader
from .tuning import Tuning, ceil_div

PRODUCTS = "matmul", "patch_matmul", "padded_patch_matmul", "quantized_matmul"


def multiplications(product: Value) -> int:
    return product.size * product.operands[0].layout.shape[-1]


def _lies_along(layout: Layout, dim: int, other: int) -> bool:
    """Whether `dim` is the better of a matrix's two dims in which to read vec4s."""
    if layout.shape[other] == 1 or layout.shape[dim] == 1:
        return layout.shape[other] == 1
    return abs(layout.strides[dim]) <= abs(layout.strides[other]) or layout.strides[other] == 0


def twin_key(value: Value) -> Hashable:
    """Two products with equal keys can share a kernel, as twins. None for a value that cannot."""
    if value.op != "matmul" and value.op != "quantized_matmul":
        return None
    a, b = value.operands
    m, k = a.layout.shape[-2:]
    along_k = _lies_along(b.layout, -2, -1) if value.op == "matmul" else value.attrs.transposed
    if m > GEMV_ROWS or not SHORTEST_SHARED_K <= k <= LONGEST_SUM or value.shape[-1] % 4 or not along_k:
        return None
    return value.primitive, value.attrs, a, b.layout, b.aligned


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None
    a, b = anchor.operands[:2]
    is_routed = anchor.op == "expert_matmul"
    packing = anchor.attrs.packing if is_routed else anchor.attrs if anchor.op == "quantized_matmul" else None
    twin = group.twin.operands[1] if group.twin else None
    m, k = a.layout.shape[-2:]
    batch = math.prod(a.layout.shape[:-2])
    n = anchor.size // (batch * m)
    patches = None if anchor.op == "matmul" or packing or is_routed else Patches.of(anchor)
    if patches and (plain := patches.as_matrices()):
        b, patches = plain, None

    runs = 0
    if packing:
        kind, b_along_k, runs = "blocks", packing.transposed, 1
        # With more rows, a longer step would only cost registers.
        if m <= 2 and not (tuning.cooperative and n * k <= SMALL_WEIGHTS):
            runs = runs_at_a_time(b, packing.format)
    elif patches:
        kind, b_along_k = "patches", tuning.cooperative and patches.lie_along_k
    else:
        if n == 1 and m > GEMV_ROWS and k >= SHORTEST_SHARED_K and not is_routed:
            # Transposing is free for a single column, and the kernels are made for few rows.
            a, b, m, n = _transposed(b), _transposed(a), 1, m
        kind, b_along_k = "strided", _lies_along(b.layout, -2, -1)
    product = Product(batch, m, n, k, _lies_along(a.layout, -1, -2), b_along_k, kind, bool(twin), runs)
    schedule = choose(product, tuning)
    piece = piece_length(product, schedule, tuning)
    pieces = tuning.pieces if tuning.pieces and not twin else ceil_div(k, piece)
    if group.is_general:  # only now, since the pieces decide the rounding
        schedule = choose(product, tuning, is_general=True, is_ragged=group.is_ragged)
    is_ragged_k = k % schedule.depth != 0 or (group.is_general and not packing and not twin)
    tiles = pieces * product.tiles(schedule.rows, schedule.columns)
    partials = Value(dtypes.float32, (pieces, anchor.size)) if pieces > 1 else None
    is_gemv = schedule.files[0] == "gemv"

    shader = Shader(group, *schedule.files, "matmul_operands")
    shader.constants(A_ALONG_K=schedule.a_along_k, B_ALONG_K=b_along_k, RAGGED_K=is_ragged_k)
    shader.constants(**schedule.constants)
    shader.params(m=m, n=n, k=k, batch=batch, piece=piece, groups=tiles, lanes=schedule.lanes)
    shader.params(a_row_stride=a.layout.strides[-2], a_k_stride=a.layout.strides[-1])
    shader.matrix_starts("a_matrix", a.layout)
    shader.load_line("load_a", a, along=-1 if schedule.a_along_k else -2)
    if is_routed:
        choose_experts(shader, anchor)
    if patches:
        patches.write_prelude(shader)
    elif packing:
        shader.include("blocks")
        read_blocks(shader, b, packing.format, twin, runs if is_gemv else 1)
    else:
        shader.params(b_k_stride=b.layout.strides[-2], b_column_stride=b.layout.strides[-1])
        if not is_routed:
            shader.matrix_starts("b_matrix", b.layout)
        shader.load_line("load_b", b, along=-2 if b_along_k else -1)
        if is_gemv:
            shader.load_line("load_twin", twin or b, along=-2)
    shader.store(n % 4 == 0, partials)
    work = anchor.size * k * (2 if twin else 1)
    workgroups, room = ceil_div(tiles, schedule.tiles_per_group), 16 * schedule.threads if is_gemv else None
    launches = [shader.launch(workgroups, work, schedule.can_share, room)]
    if partials is not None:
        launches += reduce(group, partials.whole(), Extent(1, pieces, anchor.size), "add", tuning)
    return launches


def _transposed(view: View) -> View:
    *batch, rows, columns = range(view.layout.ndim)
    return view._replace(layout=permuted(view.layout, (*batch, columns, rows)))
