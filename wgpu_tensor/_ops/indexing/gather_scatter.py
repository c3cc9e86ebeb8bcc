"""The gather and scatter primitives, each of which is the other's gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._core import alias, apply, cast, chunks, overwrite, unshared, update
from ..._core.rules import Rule, batch_in_front, linear_except
from ..._graph import dtypes
from ..._graph import layout as layouts
from ..._graph.attributes import Scatter, ScatterChunk
from ..._graph.primitives import (
    Cost,
    Pointwise,
    Primitive,
    row_major,
)
from . import determinism

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _gather_in_chunks(out: Tensor, operands: Sequence[Any], dim: int) -> None:
    """Looks every index up in both halves of the table, and keeps the value from the half that has it."""

    def by_halves(table: Tensor, index: Tensor) -> Tensor:
        low, high = table.chunk(2, dim)
        # An embedding repeats each index along a row, and the copies would outweigh the result.
        distinct = index[tuple(slice(None if step else 1) for step in index._layout.strides)]
        is_low = distinct < low.shape[dim]
        places = distinct.where(is_low, 0), (distinct - low.shape[dim]).where(~is_low, 0)
        below, above = (
            apply(GATHER, half, place.expand(index.shape), attrs=dim)
            for half, place in zip((low, high), places, strict=True)
        )
        return below.where(is_low, above)

    table, index = operands
    names = [range(out.ndim), chunks.across(table, dim), range(out.ndim)]
    chunks.fill(GATHER, [out, table, index], names, dim, by_halves)


# `table[i, index[i, j], ...]` along attrs, a dim. Table and index agree in every other dim.
GATHER: Primitive = Pointwise(
    "gather",
    cost=Cost.LIGHT,
    signature=lambda operands, dim: row_major(operands[1].shape, operands, dim),
    result_dtype=lambda first, last, dim: first,
    vjp=[
        Rule(
            lambda g, y, attrs, spec: apply(
                SCATTER, g.new_zeros(spec.shape), y, g, attrs=Scatter(attrs, True)
            )
        ),
        None,
    ],
    jvp=linear_except(1),
    batch=batch_in_front(lambda dim, size: dim + 1),
    in_chunks=_gather_in_chunks,
    has_checks=True,
)


def scatter_into(target: Tensor, index: Tensor, values: Tensor, dim: int, add: bool) -> None:
    """SCATTER in place, unseen by the tape."""
    if not index._layout.numel:
        return
    target = alias(target)
    can_race = not add or dtypes.is_differentiable(target.dtype)
    if (
        can_race
        and not target._executor.scatters_in_order
        and determinism.are_deterministic_algorithms_enabled()
    ):
        index, values = determinism.without_races(alias(index), alias(values), dim, add)
    if add and target.dtype.itemsize < 4:  # only 32-bit elements have an atomic add
        wide = dtypes.float32 if target.dtype.is_floating_point else dtypes.int32
        sums = cast(target, wide)
        scatter_into(sums, index, cast(alias(values), wide), dim, add)
        overwrite(target, cast(sums, target.dtype))
        return
    # Each chunk of the target sees every index, and skips those that lie elsewhere.
    tensors = [target, unshared(alias(index), target), unshared(alias(values), target)]
    names = [chunks.across(target, dim), range(index.ndim), range(index.ndim)]
    for start, (part, *operands) in chunks.split(SCATTER, tensors, names):
        update(SCATTER, part, tuple(operands), ScatterChunk(dim, add, start, target.shape[dim]))


def _scattered(base: Tensor, index: Tensor, values: Tensor, attrs: Scatter) -> Tensor:
    result = base.clone(memory_format=layouts.contiguous_format)
    scatter_into(result, index, values, *attrs)
    return result


# (base, index, values); attrs: a `Scatter`
SCATTER: Primitive = Primitive(
    "scatter",
    composite=_scattered,
    vjp=[
        Rule(lambda g, y, attrs: g if attrs.add else apply(SCATTER, g, y, g.new_zeros(y.shape), attrs=attrs)),
        None,
        Rule(lambda g, y, attrs: apply(GATHER, g, y, attrs=attrs.dim)),
    ],
    jvp=linear_except(1),
    batch=batch_in_front(lambda attrs, size: attrs._replace(dim=attrs.dim + 1)),
    has_checks=True,
)
