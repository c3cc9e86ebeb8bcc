"""NumPy's ways to split, stack and rotate tensors, and the methods that change a tensor's shape in place."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ..._api.export import export
from ..._core import TensorState
from ..._core.autograd import tape
from ..._core.mode import MODE, changed_mode
from ..._graph import dtypes
from ..._graph.layout import contiguous_format
from ..base.arguments import existing_dim, wrap_dims
from ..base.conversion import in_place_form_of
from ..base.creation import arange
from .join import cat, meshgrid, stack

if TYPE_CHECKING:
    from ..._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


@export()
def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views along a dim: a number of nearly equal pieces, or those between the listed indices."""
    dim, cuts = existing_dim("tensor_split", input, dim), indices_or_sections
    if isinstance(cuts, TensorState):
        cuts = indices_or_sections.tolist()
    if isinstance(cuts, Sequence):
        before = (slice(None),) * dim
        return tuple(input[(*before, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None]))
    count = operator.index(cuts)
    if count <= 0:
        raise RuntimeError(f"tensor_split: the number of sections must be above 0, but is {count}")
    size, longer = divmod(input.shape[dim], count)
    return input.split([size + 1] * longer + [size] * (count - longer), dim)


def _split_evenly(name: str, input: Tensor, cuts: int | Sequence[int], dim: int) -> tuple[Tensor, ...]:
    if isinstance(cuts, int) and (cuts <= 0 or input.shape[dim] % cuts):
        raise RuntimeError(f"{name}: a dimension of size {input.shape[dim]} has no {cuts} equal pieces")
    return tensor_split(input, cuts, dim)


def _with_dims(name: str, input: Tensor, least: int) -> Tensor:
    if input.ndim < least:
        raise RuntimeError(f"{name} needs a tensor of at least {least} dims, but got {input.ndim}")
    return input


@export()
def hsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Splits into equal groups of columns, or at the listed ones."""
    return _split_evenly(
        "hsplit", _with_dims("hsplit", input, 1), indices_or_sections, min(input.ndim - 1, 1)
    )


@export()
def vsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Splits into equal groups of rows, or at the listed ones."""
    return _split_evenly("vsplit", _with_dims("vsplit", input, 2), indices_or_sections, 0)


@export()
def dsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Splits the third dim equally, or at the listed indices."""
    return _split_evenly("dsplit", _with_dims("dsplit", input, 3), indices_or_sections, 2)


@export()
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces of the sizes listed, which must add up to the whole dim."""
    return input.split(split_sizes, dim)


def _one_or_each(function: Callable[[Tensor], Tensor], tensors: Sequence[Any]) -> Any:
    if len(tensors) == 1 and not isinstance(tensors[0], Sequence):
        return function(tensors[0])
    return tuple(map(function, tensors[0] if len(tensors) == 1 else tensors))


@export()
def atleast_1d(*tensors: Any) -> Any:
    """Views scalars as vectors."""
    return _one_or_each(lambda each: each if each.ndim else each.view(1), tensors)


@export()
def atleast_2d(*tensors: Any) -> Any:
    """Views scalars and vectors as matrices of one row."""
    return _one_or_each(lambda each: each if each.ndim > 1 else each.view(1, each.numel()), tensors)


@export()
def atleast_3d(*tensors: Any) -> Any:
    """Views what has fewer than three dims as a matrix with a last dim of size 1."""
    return _one_or_each(lambda each: each if each.ndim > 2 else atleast_2d(each).unsqueeze(2), tensors)


@export(out=True)
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins columns. A vector is one column."""
    return cat([each if each.ndim > 1 else each.reshape(each.numel(), 1) for each in tensors], 1)


@export(out=True)
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins along the third dim."""
    return cat(atleast_3d(tensors), 2)


@export()
def fliplr(input: Tensor) -> Tensor:
    """Reverses the columns."""
    return _with_dims("fliplr", input, 2).flip(1)


@export()
def flipud(input: Tensor) -> Tensor:
    """Reverses the rows."""
    return _with_dims("flipud", input, 1).flip(0)


@export()
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Rotates by 90 degrees `k` times, from the first of two dims towards the second."""
    if len(dims) != 2 or not all(-input.ndim <= dim < input.ndim for dim in dims):
        raise RuntimeError(f"rot90: {tuple(dims)} are not two of the tensor's {input.ndim} dims")
    first, second = wrap_dims(dims, input.ndim)
    if k % 2:
        return input.flip(second if k % 4 == 1 else first).transpose(first, second)
    return input.flip(first, second) if k % 4 else input.clone(memory_format=contiguous_format)


def _check_vectors(name: str, tensors: Sequence[Tensor]) -> None:
    if any(each.ndim != 1 for each in tensors):
        raise RuntimeError(f"{name} takes vectors, but got shapes {[tuple(each.shape) for each in tensors]}")


@export()
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector."""
    _check_vectors("cartesian_prod", tensors)
    return tensors[0] if len(tensors) == 1 else stack([grid.flatten() for grid in meshgrid(*tensors)], 1)


@export()
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to take `r` elements of a vector, in their order."""
    _check_vectors("combinations", [input])
    if r < 0:
        raise RuntimeError(f"combinations: r cannot be negative, but is {r}")
    if not r:
        return input.new_empty(0)
    places = meshgrid([arange(len(input), dtype=dtypes.int32, device=input.device)] * r)
    ordered = places[0] >= 0
    for before, after in itertools.pairwise(places):
        ordered = ordered & (before <= after if with_replacement else before < after)
    return input[ordered.nonzero().contiguous()]


def view_in_place(function: _Function) -> _Function:
    """The method that turns its tensor into a view that has all the same elements."""

    def method(self: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        if self._level is not None:
            raise NotImplementedError(
                f"Inside a function transform, use {function.__name__}(), not its in-place form."
            )
        base = self if self._base is None else self._base
        if MODE.get().grad_enabled and base.requires_grad and base.is_leaf:
            raise RuntimeError("a leaf Variable that requires grad is being used in an in-place operation.")
        # The gradient of a result has to be given its old shape back, even if the change is under no_grad.
        with changed_mode(level=None, grad_enabled=not self.is_leaf):
            view = function(self, *args, **kwargs)
        self._layout = view._layout
        if view._history is not None:
            tape.set_history(self, view._history)
        return self

    return in_place_form_of(function, method)


def fill_region(name: str, region: Tensor, src: Tensor) -> None:
    """Copies `src` into a view of just its shape."""
    if region.shape != src.shape:
        raise RuntimeError(f"{name}: src has shape {tuple(src.shape)}, but must fill {tuple(region.shape)}")
    region.copy_(src)
