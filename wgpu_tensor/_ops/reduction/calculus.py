"""Differences, derivatives and integrals of sampled functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..._core import TensorState, cast
from ..._graph import dtypes
from ..base.arguments import Dims, existing_dim, with_size, wrap_dims
from ..base.promotion import all_tensors
from ..shape.join import cat

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _sliced(input: Tensor, dim: int, start: int | None, stop: int | None) -> Tensor:
    return input[(*[slice(None)] * dim, slice(start, stop))]


@export(out=True)
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """Each element less the one before it along a dim, `n` times over. For bools, whether they differ."""
    dim = existing_dim("diff", input, dim)
    if n < 0:
        raise RuntimeError(f"diff: the order cannot be negative, but is {n}")
    if not n:
        return input.clone()
    if prepend is not None or append is not None:
        input = cat([each for each in (prepend, input, append) if each is not None], dim)
    for _ in range(min(n, max(input.shape[dim], 1))):
        later, earlier = _sliced(input, dim, 1, None), _sliced(input, dim, None, -1)
        input = later != earlier if input.dtype is dtypes.bool_ else later - earlier
    return input


def _along(vector: Tensor, dim: int, like: Tensor) -> Tensor:
    if vector.shape != (like.shape[dim],):
        raise RuntimeError(f"got coordinates of shape {tuple(vector.shape)} for {like.shape[dim]} samples")
    return vector.view(with_size((1,) * like.ndim, dim, len(vector)))


def _trapezoids(y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> tuple[Tensor, int]:
    dim = existing_dim("trapezoid", y, dim)
    if y.dtype is dtypes.bool_ or (x is not None and (dx is not None or x.dtype is dtypes.bool_)):
        raise RuntimeError("trapezoid takes numbers, not bools, and at most one of x and dx")
    heights, from_the_end = (_sliced(y, dim, 1, None) + _sliced(y, dim, None, -1)) / 2, dim - y.ndim
    if x is None:
        return heights * (1 if dx is None else dx), from_the_end
    x = _along(x, dim, y) if x.ndim == 1 else x[(None,) * (y.ndim - x.ndim)]
    return heights * diff(x, dim=from_the_end), from_the_end


@export()
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """The area under straight lines between samples, which lie at `x` or else `dx` apart."""
    areas, dim = _trapezoids(y, x, dx, dim)
    return areas.sum(dim)


@export()
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor:
    """`trapezoid` up to each sample but the first."""
    areas, dim = _trapezoids(y, x, dx, dim)
    return areas.cumsum(dim)


def _derivative(input: Tensor, dim: int, spacing: Any, edge_order: int) -> Tensor:
    if input.shape[dim] <= edge_order:
        raise RuntimeError(f"gradient: dim {dim} needs more than {edge_order} samples")
    if isinstance(spacing, TensorState) and spacing._layout.ndim:
        steps = diff(_along(spacing, dim, input), dim=dim)  # type: ignore[arg-type]
    else:
        steps = input.new_ones(with_size((1,) * input.ndim, dim, input.shape[dim] - 1)) * spacing
    slopes = diff(input, dim=dim) / steps
    # The parabola through each three samples, in Newton's form.
    before, after = _sliced(steps, dim, None, -1), _sliced(steps, dim, 1, None)
    bends = diff(slopes, dim=dim) / (before + after)
    first, last = _sliced(slopes, dim, None, 1), _sliced(slopes, dim, -1, None)
    if edge_order == 2:
        first = first - _sliced(bends * before, dim, None, 1)
        last = last + _sliced(bends * after, dim, -1, None)
    return cat([first, _sliced(slopes, dim, None, -1) + bends * before, last], dim)


@export()
def gradient(
    input: Tensor, *, spacing: Any = None, dim: Dims = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """Derivatives along dims, by central differences. A `spacing` is a step or a vector of positions."""
    dims = range(input.ndim) if dim is None else wrap_dims(dim, input.ndim)
    spacings = spacing if isinstance(spacing, Sequence) else [1 if spacing is None else spacing] * len(dims)
    if edge_order not in (1, 2) or len(spacings) != len(dims):
        raise RuntimeError(
            f"gradient takes an edge_order of 1 or 2 and {len(dims)} spacings, "
            f"but got {edge_order} and {len(spacings)}"
        )
    of, (wide,) = all_tensors(input, to_float=True)
    return tuple(cast(_derivative(wide, *pair, edge_order), of) for pair in zip(dims, spacings, strict=True))
