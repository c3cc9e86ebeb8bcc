"""Scatters that reduce the values which land in one place."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..._api.export import export
from ..._core import cast, in_precision_of, on_one_device, widened
from ..._core.autograd.tape import is_tracked
from ..base.arguments import with_size, wrap_dim
from ..elementwise.comparison import maximum, minimum, where
from ..indexing.gathering import spread_along
from ..indexing.sorting import sort
from ..shape.join import cat
from .scans import scan

if TYPE_CHECKING:
    from ..._tensor import Tensor

_Combine = Callable[["Tensor", "Tensor"], "Tensor"]
_EXTREMES: dict[str, _Combine] = {"amax": maximum, "amin": minimum}


def _scatter_by_scan(combine: _Combine, input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`input`, with the values for each index combined by a scan. Only sums have an atomic operation."""
    size, count = input.shape[dim], index.shape[dim]
    places, order = sort(index, dim)
    running = scan(combine, src.gather(dim, order), dim, places)
    # The last of each run of equal indices holds its result. The others go to a spare slot.
    following = cat(
        [places.narrow(dim, 1, count - 1), places.new_full(with_size(places.shape, dim, 1), -1)], dim
    )
    padded = cat([input, input.new_zeros(with_size(input.shape, dim, 1))], dim)
    return padded.scatter(dim, places.where(places != following, size), running).narrow(dim, 0, size)


def _shared_by_ties(
    best: Tensor, input: Tensor, counted: Tensor, dim: int, index: Tensor, src: Tensor
) -> Tensor:
    """`best`, with a gradient that goes in equal parts to the values that equal it."""

    def zeros_that_follow(values: Tensor, chosen: Tensor) -> Tensor:
        return where(chosen & values.isfinite(), values - values.detach(), 0)

    own, landed = (input == best) & counted, src == best.gather(dim, index)
    ties = own.int().scatter_add(dim, index, landed.int())
    total = zeros_that_follow(input, own).scatter_add(dim, index, zeros_that_follow(src, landed))
    return best + total / ties.clamp_min(1)


@export(out=True)
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter`, combining what lands in one place by "sum", "prod", "mean", "amax" or "amin".

    Without `include_self`, an element of `input` counts only if nothing lands on it.
    """
    if reduce not in ("sum", "prod", "mean", *_EXTREMES):
        raise RuntimeError(f"reduce must be 'sum', 'prod', 'mean', 'amax' or 'amin', not {reduce!r}")
    src = in_precision_of(input, src)
    if src.dtype is not input.dtype:
        raise RuntimeError(f"scatter_reduce: cannot write {src.dtype} into {input.dtype}")
    if not (input.ndim and index.ndim and src.ndim):
        start, index, src = (each if each.ndim else each[None] for each in (input, index, src))
        return scatter_reduce(start, dim, index, src, reduce, include_self=include_self).view(input.shape)
    of, dim = input.dtype, wrap_dim(dim, input.ndim)
    if not index.numel():
        return input.scatter_add(dim, index, src).contiguous()  # `src` still gets a gradient
    if src.ndim != index.ndim or any(own < asked for own, asked in zip(src.shape, index.shape, strict=True)):
        raise RuntimeError(
            f"scatter_reduce: an index of shape {tuple(index.shape)} does not fit {tuple(src.shape)}"
        )
    input, index, src = on_one_device((widened(input), index, widened(src[tuple(map(slice, index.shape))])))

    arrivals = input.new_zeros(input.shape).int().scatter_add(dim, index, index.new_ones(index.shape).int())
    counted = (arrivals == 0) | include_self
    if reduce in ("sum", "mean"):
        total = (input if include_self else input.masked_fill(~counted, 0)).scatter_add(dim, index, src)
        if reduce == "mean":
            exact = of.is_floating_point or of.is_complex
            total = total.div(arrivals + counted, rounding_mode=None if exact else "floor")
        return cast(total, of).contiguous()
    if reduce == "prod":
        product = _scatter_by_scan(
            lambda before, own: before * own, input.new_ones(input.shape), dim, index, src
        )
        return cast(product * input.masked_fill(~counted, 1), of).contiguous()
    landed = _scatter_by_scan(_EXTREMES[reduce], input.detach(), dim, index, src.detach())
    best = _EXTREMES[reduce](landed, input.detach()).where(counted, landed)
    if of.is_floating_point and is_tracked(input, src):
        best = _shared_by_ties(best, input, counted, dim, index, src)
    return cast(best, of).contiguous()


@export(out=True)
def index_reduce(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter_reduce` of whole slices, which a vector names. For sums there is `index_add`."""
    spread = spread_along(index, dim, input)
    if reduce == "sum" or source.shape != spread.shape:
        raise RuntimeError(
            f"index_reduce takes a source of shape {tuple(spread.shape)} and any reduction but 'sum', "
            f"not {tuple(source.shape)} and {reduce!r}"
        )
    return scatter_reduce(input, dim, spread, source, reduce, include_self=include_self)
