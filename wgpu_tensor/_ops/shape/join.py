"""Builds tensors out of others: joining, repeating and rolling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..._core import TensorState, apply, cast, on_one_device
from ..._graph import dtypes
from ..._graph.layout import contiguous_format
from ..base.arguments import Dims, integers, new_shape, with_size, wrap_dim
from ..base.concatenation import CONCAT

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _listed(name: str, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if not isinstance(tensors, tuple | list) or not all(isinstance(each, TensorState) for each in tensors):
        raise TypeError(f"{name}() takes a tuple or list of Tensors")
    if not tensors:
        raise (ValueError if name == "cat" else RuntimeError)(f"{name}() expects a non-empty list of Tensors")
    return on_one_device(tuple(tensors))


@export(out=True)
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors along a dim that they have."""
    tensors = _listed("cat", tensors)
    of = reduce(dtypes.promote_types, {each.dtype for each in tensors})
    if not all(each._layout.ndim for each in tensors):
        raise RuntimeError("a zero-dimensional tensor cannot be concatenated")
    # An empty vector joins with any shape.
    shapes = [each._layout.shape for each in tensors if each._layout.shape != (0,)]
    first = shapes[0] if shapes else (0,)
    dim = wrap_dim(dim, len(first)) if shapes else 0
    for shape in set(shapes):
        if len(shape) != len(first) or with_size(shape, dim, first[dim]) != first:
            raise RuntimeError(
                f"Sizes of tensors must match except in dimension {dim}, but got {first} and {shape}"
            )
    # Empty vectors stay among the operands, because they may need a gradient.
    pieces = (each.view(with_size(first, dim, 0)) if each._layout.shape == (0,) else each for each in tensors)
    return apply(CONCAT, *(cast(each, of) for each in pieces), attrs=dim)


@export(out=True)
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors of one shape along a new dim."""
    tensors = _listed("stack", tensors)
    if len(shapes := {each._layout.shape for each in tensors}) > 1:
        raise RuntimeError(
            f"stack expects each tensor to be equal size, but got {' and '.join(map(str, shapes))}"
        )
    return cat([each.unsqueeze(dim) for each in tensors], dim)


@export(out=True)
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins columns, or vectors end to end."""
    pieces = [each if each.ndim else each[None] for each in _listed("hstack", tensors)]
    return cat(pieces, 0 if pieces[0].ndim == 1 else 1)


@export(out=True)
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins rows."""
    return cat(
        [each if each.ndim > 1 else each.reshape(1, each.numel()) for each in _listed("vstack", tensors)]
    )


def repeat(self: Tensor, *counts: Any, repeats: Sequence[int] | None = None) -> Tensor:
    """Tiles the whole tensor, so many times along each dim."""
    times = new_shape(counts, repeats)
    if len(times) < self.ndim:
        raise RuntimeError(f"repeat needs a count for each of the tensor's {self.ndim} dims, but got {times}")
    pairs = list(zip(times, (1,) * (len(times) - self.ndim) + self._layout.shape, strict=True))
    spread = self.reshape([n for _, size in pairs for n in (1, size)]).expand(
        [n for pair in pairs for n in pair]
    )
    return spread.clone(memory_format=contiguous_format).view([count * size for count, size in pairs])


@export()
def tile(input: Tensor, *counts: Any, dims: Sequence[int] | None = None) -> Tensor:
    """`repeat`, with missing leading counts taken as 1."""
    times = integers(counts, dims)
    return repeat(input, (1,) * (input.ndim - len(times)) + times)


@export()
def roll(input: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
    """Shifts elements along dims; those that fall off one end come back at the other."""
    if dims is None or dims == ():
        return roll(input.reshape(input.numel()), shifts, 0).view(input.shape)
    distances, along = integers([shifts]), integers([dims])
    if len(distances) != len(along):
        raise RuntimeError(f"roll: shifts {distances} and dims {along} differ in length")
    for shift, dim in zip(distances, along, strict=True):
        size = input.size(dim)
        kept = size - shift % size if size else 0
        input = cat(input.split([kept, size - kept], dim)[::-1], dim)
    return input


@export()
def meshgrid(*tensors: Any, indexing: str | None = "ij") -> tuple[Tensor, ...]:
    """Expands each vector along the dims of the others. "xy" swaps the first two dims."""
    vectors = _listed(
        "meshgrid", tensors[0] if len(tensors) == 1 and isinstance(tensors[0], Sequence) else tensors
    )
    if indexing not in ("ij", "xy", None) or any(each.ndim > 1 for each in vectors):
        raise RuntimeError("meshgrid takes scalars or vectors, and indexing='ij' or 'xy'")
    shape = tuple(each.numel() for each in vectors)
    grids = [
        each.reshape(with_size((1,) * len(shape), dim, shape[dim])).expand(shape)
        for dim, each in enumerate(vectors)
    ]
    return tuple(each.transpose(0, 1) if indexing == "xy" and len(shape) > 1 else each for each in grids)
