"""The rules of the primitives that move elements without computing: views, copies, joins and indexing."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._autograd.rules import Rule, Spec
from .._core import alias, allocate, apply, holding, overwrite, read, unshared
from .._graph import dtypes, host
from .._graph import layout as layouts
from .._graph.executor import Executor
from .._graph.layout import Selection, Shape, contiguous
from .._graph.primitives import (
    CONCAT,
    COPY,
    EXPAND,
    GATHER,
    PERMUTE,
    RESHAPE,
    SCATTER,
    SELECT,
    TRANSFER,
    WRITE,
    Primitive,
)
from .._mode import MODE
from . import determinism, windows
from .arguments import with_size
from .creation import arange
from .declare import broadcasts
from .pieces import most_terms
from .promotion import cast

if TYPE_CHECKING:
    from .._tensor import Tensor


def linear(primitive: Primitive, constant: int | None = None) -> None:
    """The tangent of a primitive that is linear in its operands together, except that at `constant`."""

    def jvp(operands: Sequence[Any], tangents: Sequence[Tensor | None], out: Tensor, attrs: Any) -> Tensor:
        filled = [
            operand if index == constant else operand.new_zeros(operand.shape) if tangent is None else tangent
            for index, (operand, tangent) in enumerate(zip(operands, tangents, strict=True))
        ]
        return apply(primitive, *filled, attrs=attrs)

    primitive.jvp = jvp


def batch_in_front(primitive: Primitive, shifted: Callable[[Any, int], Any]) -> None:
    """Batches every operand, and applies the primitive with attrs `shifted(attrs, size)` past the new dim."""

    def batch(size: int, operands: Sequence[Any], batched: Sequence[bool], attrs: Any) -> Tensor:
        spread = [
            each if has or not hasattr(each, "expand") else each.expand(size, *each.shape)
            for each, has in zip(operands, batched, strict=True)
        ]
        return apply(primitive, *spread, attrs=shifted(attrs, size))

    primitive.batch = batch


# Views

PERMUTE.vjp = (Rule(lambda g, attrs: g.permute(layouts.inverse(attrs))),)
linear(PERMUTE)
batch_in_front(PERMUTE, lambda order, size: (0, *(dim + 1 for dim in order)))

RESHAPE.vjp = (Rule(lambda g, spec: g.reshape(spec.shape)),)
RESHAPE.jvp = lambda operands, tangents, out, shape: tangents[0].reshape(shape)
RESHAPE.batch = lambda size, operands, batched, shape: operands[0].reshape(size, *shape)


def _batch_expand(size: int, operands: Sequence[Tensor], batched: Sequence[bool], shape: Shape) -> Tensor:
    (source,) = operands
    return source[(slice(None),) + (None,) * (len(shape) + 1 - source.ndim)].expand(size, *shape)


EXPAND.vjp = (Rule(lambda g: g),)  # the tape sums every gradient back to its operand's shape
EXPAND.batch = _batch_expand
linear(EXPAND)


def _unselect(g: Tensor, attrs: Selection, spec: Spec) -> Tensor:
    if not layouts.may_overlap(layouts.selected(contiguous(spec.shape), attrs)[0]):
        return apply(WRITE, g.new_zeros(spec.shape), g, attrs=attrs)
    size = math.prod(spec.shape)
    positions = apply(SELECT, arange(size, dtype=dtypes.int32, device=g.device).view(spec.shape), attrs=attrs)
    return _added_at(g.new_zeros(size), positions, g).view(spec.shape)


def _added_at(total: Tensor, positions: Tensor, values: Tensor) -> Tensor:
    """Overlapping windows can hold far more elements than their source, and so more than a binding."""
    if values._layout.numel <= most_terms(values):
        return total.scatter_add(0, positions.flatten(), values.flatten())
    dim = next(dim for dim, size in enumerate(values.shape) if size > 1)
    for half in zip(positions.chunk(2, dim), values.chunk(2, dim), strict=True):
        total = _added_at(total, *half)
    return total


SELECT.vjp = (Rule(_unselect),)
linear(SELECT)
batch_in_front(SELECT, Selection.batched)

# Copies

COPY.vjp = (Rule(lambda g, spec: cast(g, spec.dtype)),)
COPY.label = "to_copy"
linear(COPY)
broadcasts(COPY)


def _transfer(source: Tensor, attrs: Executor) -> Tensor:
    stored, of = read(source), source.dtype
    if attrs.is_gpu and not of._kind:
        of = dtypes.complex64 if of.is_complex else dtypes.float32
    layout = COPY.signature((source._layout,), (of, False)).result
    flat = host.encode(stored, of) if of is not source.dtype else stored
    return holding(flat.transpose(layouts.storage_order(layout)).ravel(), layout, of, attrs)


TRANSFER.composite = _transfer
TRANSFER.label = "to_copy"
TRANSFER.vjp = (Rule(lambda g, spec: cast(apply(TRANSFER, g, attrs=spec.executor), spec.dtype)),)
linear(TRANSFER)
batch_in_front(TRANSFER, lambda executor, size: executor)


def _concatenate(*pieces: Tensor, attrs: int) -> Tensor:
    first = pieces[0]
    layout = contiguous(
        with_size(first._layout.shape, attrs, sum(each._layout.shape[attrs] for each in pieces))
    )
    # Data that waits on the host is joined there, so that a batch costs one upload and not one a sample.
    if MODE.get().trace is None and all(isinstance(each._cell.node.data, np.ndarray) for each in pieces):
        arrays = [host.strided(each._cell.node.data, each._layout, each._offset) for each in pieces]
        return holding(np.concatenate(arrays, attrs).ravel(), layout, first.dtype, first._executor)
    whole = allocate(layout, first.dtype, first._executor)
    for part, piece in zip(whole.split([each.shape[attrs] for each in pieces], attrs), pieces, strict=True):
        overwrite(part, piece)
    return whole


def _piece_of(g: Tensor, attrs: int, index: int, specs: Sequence[Spec], shared: dict[str, Any]) -> Tensor:
    if not shared:
        shared["starts"] = [0, *itertools.accumulate(spec.shape[attrs] for spec in specs)]
    return g.narrow(attrs, shared["starts"][index], specs[index].shape[attrs])


CONCAT.composite = _concatenate
CONCAT.label = "cat"
CONCAT.vjp = (Rule(_piece_of),)
linear(CONCAT)
batch_in_front(CONCAT, lambda dim, size: dim + 1)

# Updates


def _written(base: Tensor, values: Tensor, attrs: Selection) -> Tensor:
    result = base.clone()
    overwrite(apply(SELECT, result, attrs=attrs), values)
    return result


WRITE.composite = _written
WRITE.in_windows = windows.write
WRITE.vjp = (
    Rule(lambda g, attrs: apply(WRITE, g, g.new_zeros(attrs.shape), attrs=attrs)),
    Rule(lambda g, attrs: apply(SELECT, g, attrs=attrs)),
)
linear(WRITE)
batch_in_front(WRITE, Selection.batched)


def scatter_into(target: Tensor, index: Tensor, values: Tensor, dim: int, add: bool) -> None:
    """SCATTER in place, unseen by the tape."""
    if not index._layout.numel:
        return
    target = alias(target)
    can_race = not add or dtypes.is_differentiable(target.dtype)
    if can_race and target._executor.is_gpu and determinism.are_deterministic_algorithms_enabled():
        index, values = determinism.without_races(alias(index), alias(values), dim, add)
    if add and target.dtype.itemsize < 4:  # only whole words have an atomic sum
        wide = dtypes.float32 if target.dtype.is_floating_point else dtypes.int32
        sums = cast(target, wide)
        scatter_into(sums, index, cast(alias(values), wide), dim, add)
        overwrite(target, cast(sums, target.dtype))
    else:
        windows.scatter(target, unshared(alias(index), target), unshared(alias(values), target), dim, add)


def _scattered(base: Tensor, index: Tensor, values: Tensor, attrs: tuple[int, bool]) -> Tensor:
    result = base.clone(memory_format=layouts.contiguous_format)
    scatter_into(result, index, values, *attrs)
    return result


SCATTER.composite = _scattered
SCATTER.vjp = (
    Rule(lambda g, y, attrs: g if attrs[1] else apply(SCATTER, g, y, g.new_zeros(y.shape), attrs=attrs)),
    None,
    Rule(lambda g, y, attrs: apply(GATHER, g, y, attrs=attrs[0])),
)
linear(SCATTER, constant=1)
batch_in_front(SCATTER, lambda attrs, size: (attrs[0] + 1, attrs[1]))

GATHER.in_windows = windows.gather
GATHER.vjp = (
    Rule(lambda g, y, attrs, spec: apply(SCATTER, g.new_zeros(spec.shape), y, g, attrs=(attrs, True))),
    None,
)
linear(GATHER, constant=1)
batch_in_front(GATHER, lambda dim, size: dim + 1)
