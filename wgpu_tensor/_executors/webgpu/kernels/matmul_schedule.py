"""Chooses a product's kernel, its tile and its split of k, by shape, strides and adapter."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...._graph.block_formats import RUN
from .tuning import MAX_ITERATIONS, Tile, Tuning, ceil_div, next_power_of_two, round_up

GEMV_ROWS = 4
SHORTEST_SHARED_K = 64
# So few packed weights cannot fill a GPU, unless each thread takes few. That also compiles ten times as fast.
SMALL_WEIGHTS = 1 << 21
_NARROW_COLUMNS = 16
_LARGEST_SMALL_SIDE = 4
_SHORTEST_PIECE = 256
_MOST_PIECES = 64
# A running sum's error grows with its length, so a very long one is cut up for accuracy's sake too.
LONGEST_SUM = 8192
_ACCURATE_PIECE = 1024
# In multiply-adds, roughly: to read a staged value, and to stage an element of each kind of B.
_STAGED_READ_COST = 2
_STAGING_COSTS = {"strided": 2, "blocks": 8, "patches": 12}
_TYPICAL_SIZES: dict[str, Any] = {"batch": 1, "m": 512, "n": 512, "k": 512}


class Product(NamedTuple):
    batch: int
    m: int
    n: int
    k: int
    a_along_k: bool  # the better direction in which to read vec4s
    b_along_k: bool
    b_kind: str  # "strided", "patches" or "blocks": shaders/*/matmul_{b_kind}.wgsl reads it
    has_twin: bool = False
    runs: int = 0  # how many runs of 32 quantized weights are best read together

    def tiles(self, rows: int, columns: int) -> int:
        return self.batch * ceil_div(self.m, rows) * ceil_div(self.n, columns)


class Schedule(NamedTuple):
    files: list[str]
    constants: dict[str, int]
    rows: int  # of a tile
    columns: int
    threads: int  # that share a tile
    depth: int  # how far along k one iteration goes
    a_along_k: bool
    lanes: int = 1  # threads that share each sum
    can_share: bool = True  # whether it may share a dispatch, which takes little workgroup memory
    tiles_per_group: int = 1


def choose(product: Product, tuning: Tuning, is_general: bool = False, is_ragged: bool = False) -> Schedule:
    """A general schedule has one tile for all sizes. Every tile adds its terms in the same order."""
    if is_ragged and product.m > GEMV_ROWS:  # its columns may be few only this time
        product = product._replace(**_TYPICAL_SIZES)
    batch, m, n, k = product[:4]
    is_narrow = n <= _NARROW_COLUMNS and batch * ceil_div(m, 4) >= 8
    if m <= GEMV_ROWS and product.b_along_k and product.b_kind != "patches":
        is_worth_lane_groups = tuning.cooperative and (k >= SHORTEST_SHARED_K or not is_narrow)
        if is_worth_lane_groups or product.b_kind == "blocks":
            return _gemv(product, tuning)
    if max(m, n, k) <= _LARGEST_SMALL_SIDE and is_narrow and product.b_kind == "strided":
        return _small(product, tuning)
    is_small = n <= _NARROW_COLUMNS and (k < SHORTEST_SHARED_K or m <= _NARROW_COLUMNS)
    if tuning.tiles and m > GEMV_ROWS and not is_small:
        product = product._replace(**_TYPICAL_SIZES) if is_general else product
        return _staged(product, min(tuning.tiles, key=lambda tile: _cost(product, tile, tuning)), tuning)
    if is_general and m > GEMV_ROWS and not is_narrow:
        product = product._replace(**_TYPICAL_SIZES)
    return _in_registers(product, is_narrow, tuning)


def _gemv(product: Product, tuning: Tuning) -> Schedule:
    rows, is_packed = next_power_of_two(product.m), product.b_kind == "blocks"
    step = RUN * product.runs if is_packed else 4
    # Enough weights in each step to amortize finding them and summing the row.
    is_large = tuning.cooperative and product.n * product.k > SMALL_WEIGHTS
    vec4s = 2 if product.has_twin or (product.runs in (1, 2) and rows == 1 and is_large) else 1
    if not tuning.cooperative:
        threads, lanes, neighbours = 8, 1, 1
    elif is_packed:
        # A lane reads far more of the rows than of the weights, so lane groups share those reads.
        threads, lanes, neighbours = 64, 32 if product.k > 16 * step else 16, 8
    else:
        threads, lanes, neighbours = 64, 64, 64
    constants = {
        "ROWS": rows,
        "VEC4S": vec4s,
        "TWINS": product.has_twin,
        "THREADS": threads,
        "LANES": lanes,
        "NEIGHBOURS": neighbours,
        "STEP": step,
        "COOPERATIVE": lanes > 1,
    }
    columns = 4 * (vec4s - product.has_twin) * threads // lanes
    files = ["gemv", f"gemv_{product.b_kind}", "lane_group"]
    return Schedule(files, constants, rows, columns, threads, step, True, lanes)


def _cost(product: Product, tile: Tile, tuning: Tuning) -> float:
    """A relative time. Large tiles cost least for each result, but may leave the GPU half idle."""
    tiles = product.tiles(tile.rows, tile.columns)
    reading = _STAGED_READ_COST * (1 / tile.thread_rows + 1 / tile.thread_columns)
    staging = _STAGING_COSTS["strided"] / tile.columns + _STAGING_COSTS[product.b_kind] / tile.rows
    pieces = max(min(product.k // (8 * _SHORTEST_PIECE), _MOST_PIECES), 1)
    busy = min(4 * tiles * pieces * tile.threads / tuning.busy_threads, 1)
    return tiles * tile.rows * tile.columns * (1 + reading + staging) / busy


def _staged(product: Product, tile: Tile, tuning: Tuning) -> Schedule:
    def fits(depth: int, padding: int) -> bool:
        return 4 * depth * (tile.rows + tile.columns + 8 * padding) <= tuning.workgroup_bytes

    blocks = tile.thread_rows * tile.thread_columns // 16
    # A thread with few sums has little to do between barriers, unless it goes deeper.
    depth = 32 if blocks == 1 and product.k > 16 and fits(32, 0) else 16
    b_vec4s = depth * tile.columns // (4 * tile.threads)
    span = min(b_vec4s, 4) if product.b_kind == "blocks" and product.b_along_k else 1
    constants = {
        "THREADS": tile.threads,
        "DOWN": tile.rows // tile.thread_rows,
        "ACROSS": tile.columns // tile.thread_columns,
        "ROW_VEC4S": tile.thread_rows // 4,
        "COLUMN_VEC4S": tile.thread_columns // 4,
        "BLOCKS": blocks,
        "DEPTH_VEC4S": depth // 4,
        "A_ITERATIONS": depth * tile.rows // (4 * tile.threads),
        "B_ITERATIONS": b_vec4s // span,
        "B_SPAN": span,
        "ROLLED": tuning.rolled,
        "PADDING": int(fits(depth, 1)),
    }
    files = ["matmul_staged", f"matmul_{product.b_kind}"]
    return Schedule(files, constants, *tile[:2], tile.threads, depth, product.a_along_k, can_share=False)


def _small(product: Product, tuning: Tuning) -> Schedule:
    # On a GPU neighbouring threads take neighbouring rows. On a CPU loads are slow, so none is repeated.
    rows = 1 if tuning.cooperative else product.m
    constants = {"THREADS": tuning.threads, "M": product.m, "N": product.n, "K": product.k, "ROWS": rows}
    files = ["matmul_small", "matmul_strided"]
    return Schedule(files, constants, rows, 4, 1, 1, True, tiles_per_group=tuning.threads)


def _in_registers(product: Product, is_narrow: bool, tuning: Tuning) -> Schedule:
    batch, m, n, k = product[:4]
    rows, vec4s = tuning.register_tile
    down, across = tuning.register_threads
    # Few sizes of tile only: each is another shader to compile.
    if m <= GEMV_ROWS or is_narrow:
        rows, vec4s, down, across = (1 if m == 1 else 4), 1, 1, down * across
    elif n <= 4 * across or m * n < 4096:
        rows, vec4s = 4, 1
    elif batch * m * n * k < tuning.large_product:
        rows, vec4s = (rows if product.b_kind == "blocks" else min(rows, 8)), 1  # rows share the decoding
    if m <= 8 < rows:  # as when a few sequences are decoded together
        rows, vec4s = 8, 1
    a_along_k = product.a_along_k or rows < 4
    constants = {
        "OWN_TILES": is_narrow,
        "ROWS": rows,
        "VEC4S": vec4s,
        "RESULTS": rows * vec4s,
        "DOWN": down,
        "ACROSS": across,
        "ROWS_ALONG_K": rows if a_along_k else 0,
        "BLOCKS_ALONG_M": 0 if a_along_k else rows // 4,
    }
    files = ["matmul_registers", f"matmul_{product.b_kind}"]
    if is_narrow:
        return Schedule(files, constants, rows, 4, 1, 4, a_along_k, tiles_per_group=across)
    return Schedule(files, constants, down * rows, across * 4 * vec4s, down * across, 4, a_along_k)


def piece_length(product: Product, schedule: Schedule, tuning: Tuning) -> int:
    """Splits k when there are too few tiles to fill the device, or too many iterations for one thread."""
    k, threads = product.k, product.tiles(schedule.rows, schedule.columns) * schedule.threads
    if product.has_twin:
        return k
    wanted = min(tuning.busy_threads // (4 * threads), k // (_SHORTEST_PIECE * schedule.lanes), _MOST_PIECES)
    if k > LONGEST_SUM * schedule.lanes:
        wanted = max(wanted, k // _ACCURATE_PIECE)
    pieces = min(wanted, tuning.scratch_bytes // (4 * product.batch * product.m * product.n))
    return min(round_up(ceil_div(k, max(pieces, 1)), max(schedule.depth, RUN)), 4 * MAX_ITERATIONS)
