"""Views: other shapes and orders over the same storage."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..._core import apply, copied
from ..._core.autograd.tape import record_pieces
from ..._core.rules import LINEAR, Rule, batch_in_front
from ..._core.updates import SELECT
from ..._graph import dtypes
from ..._graph import layout as layouts
from ..._graph.layout import CACHED_LAYOUTS, Selection, Shape, Size
from ..._graph.primitives import (
    View,
)
from ..base.arguments import Dims, existing_dim, integers, with_size, wrap_dim, wrap_dims
from ..base.concatenation import CONCAT

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _batch_expand(size: int, operands: Sequence[Tensor], batched: Sequence[bool], shape: Shape) -> Tensor:
    (source,) = operands
    return source[(slice(None),) + (None,) * (len(shape) + 1 - source.ndim)].expand(size, *shape)


PERMUTE = View(
    "permute",
    lambda layout, order: (layouts.permuted(layout, order), 0),
    vjp=[Rule(lambda g, attrs: g.permute(layouts.inverse(attrs)))],
    jvp=LINEAR,
    batch=batch_in_front(lambda order, size: (0, *(dim + 1 for dim in order))),
)
RESHAPE = View(
    "reshape",
    lambda layout, shape: (layouts.reshaped(layout, shape), 0),
    vjp=[Rule(lambda g, spec: g.reshape(spec.shape))],
    jvp=lambda operands, tangents, out, shape: tangents[0].reshape(shape),
    batch=lambda size, operands, batched, shape: operands[0].reshape(size, *shape),
)
EXPAND = View(
    "expand",
    lambda layout, shape: (layouts.expanded(layout, shape), 0),
    vjp=[Rule(lambda g: g)],  # the tape sums every gradient back to its operand's shape
    jvp=LINEAR,
    batch=_batch_expand,
)


@lru_cache(CACHED_LAYOUTS)
def _inferred(shape: Shape, count: int) -> Shape:
    known = math.prod(size for size in shape if size != -1)
    if min(shape, default=0) >= -1:
        if -1 not in shape and known == count:
            return shape
        if shape.count(-1) == 1 and known and count % known == 0:
            return with_size(shape, shape.index(-1), count // known)
    raise RuntimeError(f"shape {list(shape)} is invalid for input of size {count}")


@export()
def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] | None = None) -> Tensor:
    """The same elements in row-major order: a view if the strides allow, and otherwise a copy."""
    wanted = _inferred(integers(sizes, shape), input._layout.numel)
    if layouts.reshaped(input._layout, wanted) is None:
        input = copied(input, row_major=True)
    return apply(RESHAPE, input, attrs=wanted)


def view(
    self: Tensor, *sizes: Any, size: Sequence[int] | None = None, dtype: dtypes.dtype | None = None
) -> Tensor:
    """`reshape`, but never a copy. Given a dtype, a read-only copy of the bits as elements of that."""
    if dtype is not None or (sizes and isinstance(sizes[0], dtypes.dtype)):
        return self._reinterpreted(dtype or sizes[0])
    wanted = _inferred(integers(sizes, size), self._layout.numel)
    if layouts.reshaped(self._layout, wanted) is None:
        raise RuntimeError(
            f"view size {wanted} is not compatible with input tensor's size {self._layout.shape} and "
            f"stride {self._layout.strides}. Use .reshape(...) instead."
        )
    return apply(RESHAPE, self, attrs=wanted)


def view_as(self: Tensor, other: Tensor) -> Tensor:
    """`view`, at the shape of another tensor."""
    return view(self, other.shape)


def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    """`reshape`, to the shape of another tensor."""
    return reshape(self, other.shape)


@export()
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merges the dims from `start_dim` to `end_dim`, both included."""
    shape = input._layout.shape
    start, end = wrap_dim(start_dim, len(shape)), wrap_dim(end_dim, len(shape))
    if start > end:
        raise RuntimeError("flatten() has invalid args: start_dim cannot come after end_dim")
    if start == end and shape:
        return input
    return reshape(input, *shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])


@export()
def ravel(input: Tensor) -> Tensor:
    """The elements as one contiguous vector: a view if `input` is contiguous, and otherwise a copy."""
    return input.contiguous().view(-1)


@export()
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Splits one dim into several."""
    shape, dim = input._layout.shape, wrap_dim(dim, input.ndim)
    return reshape(input, *shape[:dim], *_inferred(integers(sizes), shape[dim]), *shape[dim + 1 :])


@export()
def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    """Reorders the dims."""
    given = integers(order, dims)
    if len(given) != input._layout.ndim:
        raise RuntimeError(f"permute: {given} does not order the {input.ndim} dims of the input")
    return apply(PERMUTE, input, attrs=wrap_dims(given, len(given)))


@export()
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swaps two dims."""
    order = list(range(input._layout.ndim))
    first, second = wrap_dim(dim0, len(order)), wrap_dim(dim1, len(order))
    if order:
        order[first], order[second] = second, first
    return apply(PERMUTE, input, attrs=tuple(order))


@export()
def t(input: Tensor) -> Tensor:
    """Transposes a matrix."""
    if input._layout.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with <= 2 dimensions, but self is {input.ndim}D")
    return transpose(input, 0, -1)


@export()
def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Moves dims to new places, and keeps the order of the rest."""
    moved, places = wrap_dims(source, input.ndim), wrap_dims(destination, input.ndim)
    if len(moved) != len(places):
        raise RuntimeError(f"movedim: source {source} and destination {destination} differ in length")
    order = [dim for dim in range(input.ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved, strict=True)):
        order.insert(place, dim)
    return apply(PERMUTE, input, attrs=tuple(order[: input.ndim]))


def expand(self: Tensor, *sizes: Any, size: Sequence[int] | None = None) -> Tensor:
    """Repeats dims of size 1 without copying. -1 keeps a dim's size."""
    wanted, own = integers(sizes, size), self._layout.shape
    if wanted and min(wanted) < 0:
        added = len(wanted) - len(own)
        if added < 0 or min(wanted) < -1 or -1 in wanted[:added]:
            raise RuntimeError(f"cannot expand a tensor of shape {own} to {wanted}")
        wanted = tuple(own[dim - added] if each == -1 else each for dim, each in enumerate(wanted))
    return apply(EXPAND, self, attrs=wanted)


def expand_as(self: Tensor, other: Tensor) -> Tensor:
    """`expand`, to the shape of another tensor."""
    return expand(self, other.shape)


@export()
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """A view that repeats dims of size 1, and adds leading dims, to reach `size`."""
    return expand(input, size)


@export()
def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    return Size(layouts.broadcast_shapes(*(integers([shape]) for shape in shapes)))


@export()
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all at the shape that they broadcast to."""
    shape = layouts.broadcast_shapes(*(each._layout.shape for each in tensors))
    return tuple(each if each._layout.shape == shape else expand(each, shape) for each in tensors)


def _selection_of_dims(shape: Shape, kept: Sequence[int | None], starts: Shape | None = None) -> Selection:
    """Selects the `kept` dims whole. None is a new dim."""
    sizes = tuple(1 if dim is None else shape[dim] for dim in kept)
    return Selection(
        sizes, starts or (0,) * len(shape), tuple(() if dim is None else ((dim, 1),) for dim in kept)
    )


@export()
def squeeze(input: Tensor, *dims: Any, dim: Dims = None) -> Tensor:
    """Drops the dims of size 1: all, or those among `dim`."""
    shape = input._layout.shape
    given = dims if dim is None else (dim,)
    chosen = wrap_dims(integers(given), len(shape)) if given else range(len(shape))
    return apply(RESHAPE, input, attrs=tuple(n for at, n in enumerate(shape) if n != 1 or at not in chosen))


@export()
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Inserts a dim of size 1."""
    shape = input._layout.shape
    dim = wrap_dim(dim, len(shape) + 1)
    return apply(RESHAPE, input, attrs=(*shape[:dim], 1, *shape[dim:]))


@export()
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """`input[index]`, along any dim."""
    shape, dim = input._layout.shape, existing_dim("select", input, dim, IndexError)
    index = operator.index(index)
    if not -shape[dim] <= index < shape[dim]:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {shape[dim]}")
    starts = with_size((0,) * len(shape), dim, index % shape[dim])
    return apply(
        SELECT,
        input,
        attrs=_selection_of_dims(shape, [each for each in range(len(shape)) if each != dim], starts),
    )


@lru_cache(CACHED_LAYOUTS)
def narrowing(shape: Shape, dim: int, start: int, length: int) -> Selection:
    """The selection that `narrow` makes, of arguments that are checked already."""
    return _selection_of_dims(
        with_size(shape, dim, length), range(len(shape)), with_size((0,) * len(shape), dim, start)
    )


@export()
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`length` elements from `start`, along a dim."""
    shape, dim = input._layout.shape, existing_dim("narrow", input, dim)
    start, length = operator.index(start), operator.index(length)
    if not -shape[dim] <= start <= shape[dim]:
        raise IndexError(f"narrow: start {start} is out of range for a dimension of size {shape[dim]}")
    start += shape[dim] if start < 0 else 0
    if not 0 <= length <= shape[dim] - start:
        raise RuntimeError(f"start ({start}) + length ({length}) exceeds dimension size ({shape[dim]}).")
    return apply(SELECT, input, attrs=narrowing(shape, dim, start, length))


@export()
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A diagonal of two dims, as the last dim."""
    shape = input._layout.shape
    rows, columns = wrap_dims((dim1, dim2), len(shape))
    starts = with_size(with_size((0,) * len(shape), rows, max(-offset, 0)), columns, max(offset, 0))
    length = max(min(shape[rows] - starts[rows], shape[columns] - starts[columns]), 0)
    others = _selection_of_dims(shape, [dim for dim in range(len(shape)) if dim not in (rows, columns)])
    steps = (*others.steps, ((rows, 1), (columns, 1)))
    return apply(SELECT, input, attrs=Selection((*others.shape, length), starts, steps))


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows of `size` elements, `step` apart, along a dim. Each window is a new last dim."""
    if not input.ndim:
        return unfold(unsqueeze(input, 0), dimension, size, step)[0]
    shape, dim = input._layout.shape, wrap_dim(dimension, input.ndim)
    if not 0 <= size <= shape[dim] or step <= 0:
        raise RuntimeError(
            f"unfold: no windows of size {size} and step {step} in a dimension of size {shape[dim]}"
        )
    steps = tuple(((each, step if each == dim else 1),) for each in range(len(shape)))
    windows = (*with_size(shape, dim, (shape[dim] - size) // step + 1), size)
    return apply(SELECT, input, attrs=Selection(windows, (0,) * len(shape), (*steps, ((dim, 1),))))


@export()
def flip(input: Tensor, *flipped: Any, dims: Sequence[int] | None = None) -> Tensor:
    """A copy with the order of elements reversed along some dims."""
    shape = input._layout.shape
    named = wrap_dims(integers(flipped, dims), len(shape))
    # A shorter dim would keep its negative stride in the copy.
    chosen = [dim for dim, size in enumerate(shape) if dim in named and size > 1]
    starts = tuple(size - 1 if dim in chosen else 0 for dim, size in enumerate(shape))
    steps = tuple(((dim, -1 if dim in chosen else 1),) for dim in range(len(shape)))
    return copied(apply(SELECT, input, attrs=Selection(shape, starts, steps)))


@export()
def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces: of one size, with the last smaller, or of the sizes listed."""
    shape, dim = tensor._layout.shape, existing_dim("split", tensor, dim)
    if isinstance(split_size_or_sections, Sequence):
        sizes = integers(split_size_or_sections)
        if sum(sizes) != shape[dim] or min(sizes, default=0) < 0:
            raise RuntimeError(
                f"split: sizes {list(sizes)} do not sum to {shape[dim]}, the size of dimension {dim}"
            )
    else:
        size = operator.index(split_size_or_sections)
        if size < 0 or (size == 0 and shape[dim]):
            raise RuntimeError(f"split: cannot cut a dimension of size {shape[dim]} into pieces of {size}")
        sizes = tuple(min(size, shape[dim] - start) for start in range(0, shape[dim], size or 1)) or (0,)
    pieces, start = [], 0
    for size in sizes:
        pieces.append(apply(SELECT, tensor, attrs=narrowing(shape, dim, start, size)))
        start += size
    record_pieces(pieces, tensor, ("cat", dim), lambda grads: apply(CONCAT, *grads, attrs=dim))
    return tuple(pieces)


@export()
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views of one size, with the last smaller."""
    size = input.shape[existing_dim("chunk", input, dim)]
    if chunks <= 0:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, got: {chunks}")
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


@export()
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """A view of each slice along a dim."""
    dim = existing_dim("select", input, dim, IndexError)
    pieces = [select(input, dim, index) for index in range(input._layout.shape[dim])]
    record_pieces(
        pieces,
        input,
        ("stack", dim),
        lambda grads: apply(CONCAT, *(unsqueeze(g, dim) for g in grads), attrs=dim),
    )
    return tuple(pieces)
