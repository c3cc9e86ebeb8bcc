"""Reductions, over a view seen as [outer, length, inner]."""

from __future__ import annotations

import math
from typing import NamedTuple

from ...._graph import dtypes
from ...._graph.primitives import Reduce
from .interface import TYPES
from .ir import Group, Launch, Value, View
from .shader import Shader
from .tuning import MAX_ITERATIONS, Tuning, ceil_div, next_power_of_two, round_up

# The fewest loop iterations that are worth a thread of their own.
_MIN_ITERATIONS = 4
_FEWEST_SUBGROUP_LANES = 64  # a smaller workgroup would leave part of some GPUs idle

_LOWEST = {"i32": "LOWEST_KEY", "i64": "vec2(0u, 0x80000000u)", "bool": "false"}
HIGHEST = {"i32": "HIGHEST_KEY", "i64": "vec2(~0u, 0x7fffffffu)", "bool": "true"}


class Extent(NamedTuple):
    outer: int
    length: int
    inner: int

    @classmethod
    def around(cls, shape: tuple[int, ...], start: int, end: int) -> Extent:
        return cls(math.prod(shape[:start]), math.prod(shape[start:end]), math.prod(shape[end:]))

    @property
    def iterations(self) -> int:
        """How many loads one thread would need for a whole row or column."""
        return ceil_div(self.length, 4) if self.inner == 1 else self.length

    @property
    def tasks(self) -> int:
        return self.outer * ceil_div(self.inner, 4)


def lane_group_size(tasks: int, iterations: int, tuning: Tuning, for_coalescing: bool = True) -> int:
    """How many threads should share each of `tasks` loops, which are `iterations` long."""
    if tuning.lanes:
        return tuning.lanes
    wanted = iterations // _MIN_ITERATIONS
    if not (tuning.cooperative and for_coalescing):
        wanted = min(wanted, max(tuning.busy_threads // tasks, ceil_div(3 * iterations, MAX_ITERATIONS)))
    if iterations <= 2 * _MIN_ITERATIONS * _FEWEST_SUBGROUP_LANES:  # so that it can be a product's prologue
        wanted = min(wanted, _FEWEST_SUBGROUP_LANES)
    return min(next_power_of_two(wanted), tuning.threads)


class SubgroupFold(NamedTuple):
    """A kernel's `fold` for a whole subgroup, and its identity: WGSL in `value` and `stage`."""

    expression: str
    identity: str


SUBGROUP_SUM = SubgroupFold("subgroupAdd(value)", "0.0")


def include_lane_group(
    shader: Shader, lanes: int, kind: str, tuning: Tuning, fold: SubgroupFold | None = None
) -> int:
    """Gives a kernel its `lane_group_fold`, and returns the size of its workgroups."""
    threads = tuning.threads
    if fold is not None and tuning.subgroups and lanes >= _FEWEST_SUBGROUP_LANES:
        threads = lanes
        shader.include("lane_group_subgroups")
        shader.function("subgroup_fold(value: f32, stage: u32) -> f32", fold.expression)
        shader.function("fold_identity(stage: u32) -> f32", fold.identity)
    else:
        shader.include("lane_group")
    shader.elements(kind)
    shader.constants(THREADS=threads, COOPERATIVE=lanes > 1 or shader.group.is_general)
    shader.params(lanes=lanes)
    return threads


def lower_reduce(group: Group, tuning: Tuning) -> list[Launch]:
    anchor = group.anchor
    assert anchor is not None and isinstance(anchor.primitive, Reduce)
    (source,) = anchor.operands
    return reduce(
        group, source, Extent.around(source.layout.shape, *anchor.attrs), anchor.primitive.combine, tuning
    )


def reduce(group: Group, source: View, extent: Extent, combine: str, tuning: Tuning) -> list[Launch]:
    """Folds `source` into the group's anchor, in as many passes as its length calls for."""
    launches = []
    while (piece := _piece_length(extent, tuning)) < extent.length:
        partials = partials_of(source, extent, piece)
        launches.append(fold_pieces(group, source, extent, piece, combine, tuning, partials))
        source, extent = partials.whole(), Extent(*partials.shape)
    return [*launches, fold_pieces(group, source, extent, extent.length, combine, tuning)]


def _piece_length(extent: Extent, tuning: Tuning) -> int:
    width = 4 if extent.inner == 1 else 1
    longest = MAX_ITERATIONS * _lanes(extent, tuning) * width
    if extent.length <= min(tuning.one_pass_length * width // 4, longest):
        return extent.length
    pieces = ceil_div(tuning.busy_threads, extent.tasks * _lanes(extent, tuning))
    return min(round_up(ceil_div(extent.length, pieces), 4), longest)


def _lanes(extent: Extent, tuning: Tuning) -> int:
    lanes = lane_group_size(extent.tasks, extent.iterations, tuning, for_coalescing=extent.inner == 1)
    # When reducing columns, leave enough threads for adjacent columns that reads coalesce.
    side_by_side = min(next_power_of_two(ceil_div(extent.inner, 4)), 8, tuning.threads)
    return min(lanes, tuning.threads // side_by_side)


def partials_of(source: View, extent: Extent, piece: int) -> Value:
    """Scratch space with one result for each piece."""
    shape = extent.outer, ceil_div(extent.length, piece), extent.inner
    return Value(dtypes.accumulator(source.value.dtype), shape)


def define_combine(shader: Shader, combine: str, kind: str) -> None:
    """Gives a kernel its `identity` and `combine`."""
    if combine in ("add", "mul"):
        number = "0i" if combine == "add" else "1i"
        identity = number if kind == "i32" else f"{kind}_from_i32({number})"
    else:
        identity = (_LOWEST if combine == "maximum" else HIGHEST)[kind]
    shader.function("identity() -> Elem", identity)
    shader.function("combine(a: Elem, b: Elem) -> Elem", f"{combine}_{kind}(a, b)")


def _define_encoding(shader: Shader, combine: str, kind: str, is_fused: bool) -> str:
    """Returns the kind to fold in. Extremes of floats use integer keys, since fast math has no infinity."""
    has_keys = kind == "f32" and combine in ("maximum", "minimum")
    shader.alias("Results", "vec4<f32>" if has_keys else "Vec4")
    # A driver would regroup a sum with the products that are fused into it, differently in each shader.
    plain = "barrier_left_f32(x)" if kind == "f32" and is_fused else "x"
    shader.function(f"encode(x: {TYPES[kind]}) -> Elem", f"{combine}_key_f32(x)" if has_keys else plain)
    shader.function(f"decode(x: Elem) -> {TYPES[kind]}", "f32_of_key(x)" if has_keys else "x")
    return "i32" if has_keys else kind


def fold_pieces(
    group: Group,
    source: View,
    extent: Extent,
    piece: int,
    combine: str,
    tuning: Tuning,
    into: Value | None = None,
) -> Launch:
    """One pass, whose results go to the group's anchor unless they go `into` scratch space."""
    pieces = ceil_div(extent.length, piece)
    tasks = extent.tasks * pieces
    lanes = _lanes(Extent(extent.outer * pieces, piece, extent.inner), tuning)
    kind = source.value.dtype._kind

    shader = Shader(group, "reduce_rows" if extent.inner == 1 else "reduce_columns")
    is_row_sum = (extent.inner, kind, combine) == (1, "f32", "add")
    folded_kind = _define_encoding(shader, combine, kind, source.value in group.members)
    threads = include_lane_group(shader, lanes, folded_kind, tuning, SUBGROUP_SUM if is_row_sum else None)
    define_combine(shader, combine, folded_kind)
    shader.params(tasks=tasks, pieces=pieces, piece=piece, length=extent.length, inner=extent.inner)
    if extent.inner == 1:
        shader.constants(RAGGED=extent.length % 4 != 0 or group.is_ragged)
        shader.load(source, whole_vec4s=extent.length % 4 == 0)
        shader.store_one(into)
    else:
        shader.load(source, whole_vec4s=extent.inner % 4 == 0)
        shader.store(extent.inner % 4 == 0, into)
    return shader.launch(ceil_div(tasks * lanes, threads), 4 * math.prod(extent), workgroup_bytes=8 * threads)
