"""Reads the arguments that many functions share: dims and sizes."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ..._graph.layout import Shape

if TYPE_CHECKING:
    from ..._tensor import Tensor

Dims: TypeAlias = int | Sequence[int] | None


def wrap_dim(dim: int, ndim: int) -> int:
    """Counts a negative dim from the end. A zero-dimensional tensor accepts 0 and -1."""
    dim, extent = operator.index(dim), ndim or 1
    if not -extent <= dim < extent:
        raise IndexError(
            f"Dimension out of range (expected to be in [{-extent}, {extent - 1}], but got {dim})"
        )
    return dim % extent


def existing_dim(name: str, input: Tensor, dim: int, error: type[Exception] = RuntimeError) -> int:
    """`wrap_dim`, for a function that takes no zero-dimensional tensor."""
    if not input._layout.ndim:
        raise error(f"{name}() cannot be applied to a 0-dim tensor.")
    return wrap_dim(dim, input._layout.ndim)


def wrap_dims(dims: int | Sequence[int], ndim: int) -> Shape:
    """`wrap_dim` of one dim or of several, none of which may repeat."""
    if not isinstance(dims, Sequence):
        return (wrap_dim(dims, ndim),)
    wrapped = tuple([wrap_dim(dim, ndim) for dim in dims])
    if len(set(wrapped)) < len(wrapped):
        raise RuntimeError(f"a dim appears more than once in {tuple(dims)}")
    return wrapped


def integers(given: Sequence[Any], keyword: Sequence[int] | None = None) -> Shape:
    """Integers that came as `f(2, 3)`, as `f((2, 3))` or by keyword."""
    if keyword is not None:
        given = keyword
    elif len(given) == 1 and isinstance(given[0], tuple | list | range):
        given = given[0]
    return tuple(map(operator.index, given))


def new_shape(given: Sequence[Any], keyword: Sequence[int] | None = None) -> Shape:
    """`integers`, as the sizes of a tensor to be made."""
    shape = integers(given, keyword)
    if shape and min(shape) < 0:
        raise RuntimeError(f"Trying to create a tensor with a negative dimension: {shape}")
    return shape


def with_size(shape: Shape, dim: int, size: int) -> Shape:
    """`shape`, with the size of one dim replaced."""
    return (*shape[:dim], size, *shape[dim + 1 :])
