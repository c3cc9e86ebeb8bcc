"""`tensor[...]`. Integers, slices and None give a view; tensors and lists then gather from that view."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._api.export import export
from ..._core import apply, in_precision_of, is_tensor, on_one_device
from ..._core.autograd.tape import is_tracked
from ..._core.updates import SELECT
from ..._graph import dtypes
from ..._graph import layout as layouts
from ..._graph.layout import Selection, Shape
from ..base.conversion import laid_out, moved
from ..base.creation import tensor
from ..base.promotion import scalar_tensor
from ..base.scalars import checked_scalar
from ..shape.views import broadcast_tensors
from .gathering import check_indices, index_select, nonzero, scatter_in_place, scattered, spread_along

if TYPE_CHECKING:
    from ..._tensor import Tensor

# The index tensors, keyed by the dim that each indexes. A mask is keyed by the first of its dims.
Picks = dict[int, "Tensor"]


def _normalized_index(given: Any, input: Tensor) -> Any:
    if type(given) is int or type(given) is slice or given is None or given is Ellipsis:
        return given
    if isinstance(given, np.integer):
        return int(given)
    if isinstance(given, bool | np.bool_ | np.ndarray | list | tuple | range):
        given = tensor(given, device=input.device)
        given = given if given.numel() or given.dtype is dtypes.bool_ else given.long()
    if not is_tensor(given):
        if hasattr(given, "__index__"):
            return operator.index(given)
        raise IndexError(
            f"only integers, slices, None, ..., and integer or bool tensors are valid indices: {given!r}"
        )
    index: Any = given
    if dtypes.is_differentiable(index.dtype):
        raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
    if index.dtype is dtypes.uint8 or index.dtype is dtypes.bool_:
        return index.bool()
    if not index.ndim and not index._executor.is_lazy and index._level is None:
        return int(index)
    return index if index.dtype.itemsize >= 4 else index.int()


def _dims_taken(item: Any) -> int:
    if is_tensor(item) and item.dtype is dtypes.bool_:
        return item._layout.ndim
    return item is not None and item is not Ellipsis


def _basic_part(input: Tensor, key: Any) -> tuple[Tensor, Picks]:
    if type(key) is list and any(isinstance(each, slice | list | tuple) or each is None for each in key):
        key = tuple(key)  # PyTorch's old spelling of a tuple
    items = [_normalized_index(each, input) for each in (key if isinstance(key, tuple) else (key,))]
    own = input._layout.shape
    spare = len(own) - sum(map(_dims_taken, items))
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {len(own)}")
    if not any(item is Ellipsis for item in items):
        items.append(Ellipsis)

    shape: list[int] = []
    starts: list[int] = []
    steps: list[tuple[tuple[int, int], ...]] = []
    picks: Picks = {}
    for item in items:
        dim = len(starts)
        if type(item) is int:
            if not -own[dim] <= item < own[dim]:
                raise IndexError(f"index {item} is out of bounds for dimension {dim} with size {own[dim]}")
            starts.append(item % own[dim])
        elif type(item) is slice:
            start, stop, step = item.indices(own[dim])
            if step < 0:
                raise ValueError("step must be greater than zero. Use flip() to reverse.")
            shape.append(len(range(start, stop, step)))
            starts.append(start)
            steps.append(((dim, step),))
        else:
            if item is Ellipsis:
                count, spare = spare, 0
            else:
                count = _dims_taken(item)
            if is_tensor(item):
                picks[len(shape)] = _checked_mask(item, own[dim : dim + count])
            if item is not Ellipsis and not count:
                shape.append(1)
                steps.append(())
            shape += own[dim : dim + count]
            starts += [0] * count
            steps += [((each, 1),) for each in range(dim, dim + count)]
    selection = Selection(tuple(shape), tuple(starts), tuple(steps))
    if picks and selection.shape == own and steps == [((dim, 1),) for dim in range(len(own))]:
        return input, picks
    return apply(SELECT, input, attrs=selection), picks


def _checked_mask(index: Any, covered: Shape) -> Tensor:
    if index.dtype is not dtypes.bool_:
        return index
    if index.shape != covered:
        raise IndexError(
            f"The shape of the mask {list(index.shape)} does not match the indexed {list(covered)}"
        )
    return index if covered else index.unsqueeze(0)


class _Lookup(NamedTuple):
    """Advanced indexing as one vector of positions along one dim."""

    arranged: Tensor  # a view, with the indexed dims side by side
    flat_shape: Shape  # its shape with those merged into one
    dim: int  # the merged dim
    positions: Tensor
    result_shape: Shape
    indices: Sequence[Tensor]


def _lookup(view: Tensor, picks: Picks) -> _Lookup:
    indices: Picks = {}
    for dim, pick in picks.items():
        if pick.dtype is dtypes.bool_:
            indices.update(enumerate(nonzero(pick, as_tuple=True), dim))
        else:
            indices[dim] = pick
    dims, own = list(indices), view._layout.shape
    try:
        index_shape = layouts.broadcast_shapes(*(each.shape for each in indices.values()))
    except RuntimeError:
        shapes = ", ".join(str(list(each.shape)) for each in indices.values())
        raise IndexError(
            f"shape mismatch: indexing tensors could not be broadcast together: {shapes}"
        ) from None

    positions = None
    for dim, index in indices.items():
        if math.prod(index_shape):
            check_indices(index, dim, own[dim], lowest=-own[dim])
        index = moved(index, view._executor, None)
        index = index.where(index >= 0, index + own[dim])
        if len(dims) > 1:
            # An index out of range could flatten to a valid position, so it becomes -1 and stays so.
            is_good = (index >= 0) & (index < own[dim])
            index = index.int() if positions is None else positions * own[dim] + index.int()
            index = index.where(is_good if positions is None else is_good & (positions >= 0), -1)
        positions = index
    assert positions is not None

    others = [dim for dim in range(len(own)) if dim not in indices]
    place = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0
    before, after = (tuple(own[dim] for dim in part) for part in (others[:place], others[place:]))
    order = others[:place] + dims + others[place:]
    return _Lookup(
        view if order == sorted(order) else view.permute(order),
        (*before, math.prod(own[dim] for dim in dims), *after),
        place,
        positions.reshape(positions.numel()),
        before + index_shape + after,
        list(indices.values()),
    )


def getitem(self: Tensor, key: Any) -> Tensor:
    """`self[key]`: a view, unless the key holds tensors, lists or masks."""
    view, picks = _basic_part(self, key)
    if not picks:
        return view
    if not view._executor.is_lazy:
        view = on_one_device((view, *picks.values()))[0]
    found = _lookup(view, picks)
    flat = index_select(found.arranged.reshape(found.flat_shape), found.dim, found.positions)
    return laid_out(flat.view(found.result_shape), _result_order(found))


def _result_order(found: _Lookup) -> Shape:
    """PyTorch lays the result out as an elementwise one, of the source and of the indices."""
    shape, strides = found.result_shape, found.arranged._layout.strides
    before, after = strides[: found.dim], strides[found.dim + len(found.indices) :]
    index_shape = shape[len(before) : len(shape) - len(after)]
    operands = [layouts.layout_of(shape, before + (0,) * len(index_shape) + after)]
    for index in found.indices:
        spread = layouts.expanded(index._layout, index_shape)
        padded = layouts.reshaped(spread, (1,) * len(before) + index_shape + (1,) * len(after))
        operands.append(layouts.expanded(padded, shape))
    return layouts.memory_order(*operands)


def _as_values(value: Any, target: Tensor) -> Tensor:
    if isinstance(value, np.ndarray | list | tuple):
        value = tensor(value, dtype=target.dtype, device=target.device)
    elif not is_tensor(value):
        value = scalar_tensor(checked_scalar(value, target.dtype), target.dtype, target._executor)
    return moved(value, target._executor, target.dtype)


def _broadcast_values(values: Tensor, shape: Shape) -> Tensor:
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values[0]
    return values.expand(shape)


def _put(view: Tensor, picks: Picks, values: Tensor, add: bool) -> None:
    (dim, mask), *more = picks.items()
    if mask.dtype is dtypes.bool_ and not more and not add and values.numel() == 1:  # needs no read-back
        mask = moved(mask, view._executor, None).reshape(mask.shape + (1,) * (view.ndim - dim - mask.ndim))
        view.copy_(view.masked_fill(mask, values.reshape(())))
        return
    found = _lookup(view, picks)
    is_view = layouts.reshaped(found.arranged._layout, found.flat_shape) is not None
    flat = found.arranged.reshape(found.flat_shape)
    index = spread_along(found.positions, found.dim, flat)
    values = _broadcast_values(values, found.result_shape).reshape(index.shape)
    if is_view:
        scatter_in_place(flat, found.dim, index, values, add)
    else:
        found.arranged.copy_(scattered(flat, found.dim, index, values, add).view(found.arranged.shape))


def setitem(self: Tensor, key: Any, value: Any) -> None:
    """`self[key] = value`, which is broadcast."""
    view, picks = _basic_part(self, key)
    values = _as_values(value, self)
    if picks:
        _put(view, picks, values, add=False)
    else:
        view.copy_(_broadcast_values(values, view._layout.shape))


@export()
def index_put_(self: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """`self[indices] = values`. With `accumulate` it adds, once for each time that a place is named."""
    view, picks = _basic_part(self, tuple(slice(None) if each is None else each for each in indices))
    values = in_precision_of(self, values)
    if values.dtype is not self.dtype:
        raise RuntimeError(f"index_put: cannot write {values.dtype} into {self.dtype}")
    if picks:
        _put(view, picks, _as_values(values, self), accumulate)
    else:
        view.copy_(view + values if accumulate else values)
    return self


@export()
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy in which `out[indices]` is set to `values`, or has them added."""
    return index_put_(input.clone(), indices, values, accumulate)


def index_fill_(self: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """Sets the slices along `dim` that a vector names to one value."""
    if index.ndim > 1 or index.dtype._category is not dtypes.Category.INTEGER:
        raise IndexError(f"index_fill takes a vector of integers, not {index.dtype} of {tuple(index.shape)}")
    if is_tensor(value) and value.ndim:
        raise RuntimeError(f"index_fill takes a zero-dimensional value, but got shape {tuple(value.shape)}")
    slices = self.movedim(dim, -1) if self.ndim else self.unsqueeze(0)
    if is_tensor(value) and is_tracked(value):  # a slice that is named twice must count once in the gradient
        named = index_fill_(self.new_zeros(slices.shape[-1], dtype=dtypes.bool_), 0, index, True)
        slices.masked_fill_(named, value)
    else:
        setitem(slices.movedim(-1, 0), index, value)
    return self


@export()
def index_fill(input: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """A copy in which the slices that `index` names along `dim` are set to `value`."""
    return index_fill_(input.clone(), dim, index, value)


@export(out=True)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where `mask` is true. Their number is read back."""
    if mask.dtype is not dtypes.bool_:
        raise RuntimeError(f"masked_select: expected a bool mask, but got {mask.dtype}")
    input, mask = broadcast_tensors(input, mask)
    return getitem(input.reshape(input.numel()), mask.reshape(mask.numel()))
