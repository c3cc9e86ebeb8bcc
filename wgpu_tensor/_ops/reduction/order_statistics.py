"""Medians, quantiles and modes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, overload

from ..._api.export import export
from ..._core import TensorState, in_precision_of
from ..._core.autograd.tape import is_tracked
from ..._graph import dtypes
from ..base.arguments import wrap_dim
from ..base.promotion import unsupported
from ..base.results import ValuesAndIndices
from ..elementwise.checks import provided
from ..indexing.searching import count_below
from ..indexing.sorting import argsort, checked_length, picked, sort

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _median_along(input: Tensor, dim: int, keepdim: bool, skip_nan: bool) -> ValuesAndIndices:
    size = checked_length("median", input, dim)
    numbers = size - input.isnan().sum(dim, True, dtype=dtypes.int32)  # NaN sorts after these
    middle = (numbers - 1).clamp_min(0) >> 1
    place = middle if skip_nan else middle.where(numbers == size, numbers)
    return picked(input, dim, argsort(input, dim).gather(dim, place), keepdim)


def _median(input: Tensor, dim: int | None, keepdim: bool, skip_nan: bool) -> Any:
    if input.dtype.is_complex:
        raise unsupported("median", input.dtype)
    if dim is not None:
        return _median_along(input, dim, keepdim, skip_nan)
    if not input.numel():
        return (input.sum() + math.nan).to(input.dtype)
    value = _median_along(input.detach().flatten(), 0, False, skip_nan).values
    if not (is_tracked(input) and input.dtype.is_floating_point):
        return value
    # `amax` shares the gradient equally between the elements that hold the median.
    return input.where((input == value) | (input.isnan() & value.isnan()), -math.inf).amax()


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@export(out=True)
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle value, or the lower of the two; along a dim, with its index. It is NaN if any value is."""
    return _median(input, dim, keepdim, skip_nan=False)


@overload
def nanmedian(input: Tensor) -> Tensor: ...
@overload
def nanmedian(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@export(out=True)
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """`median` of the values that are not NaN."""
    return _median(input, dim, keepdim, skip_nan=True)


def _fractions(q: Any, input: Tensor) -> Tensor:
    if not isinstance(q, TensorState):
        if not 0 <= q <= 1:
            raise RuntimeError(f"quantile: q must be in [0, 1], but is {q}")
        return input.new_full((), q)
    given = in_precision_of(input, q)
    if given.ndim > 1 or given.dtype is not input.dtype:
        raise RuntimeError(
            f"quantile: q must be a scalar or vector of {input.dtype}, not {given.ndim}-d {given.dtype}"
        )
    return provided((given >= 0) & (given <= 1), given, "quantile: q must be in [0, 1]").to(input.device)


def _at_ranks(rows: Tensor, ranks: Tensor, interpolation: str) -> Tensor:
    def at(whole: Tensor) -> Tensor:
        return rows.gather(-1, whole.int().clamp_max(rows.shape[-1] - 1))  # float32 may round a rank up

    if interpolation == "linear":
        return at(ranks).lerp(at(ranks.ceil()), ranks - ranks.detach().floor())
    if interpolation == "midpoint":
        return at(ranks).lerp(at(ranks.ceil()), 0.5)
    roundings = {"lower": ranks.floor, "higher": ranks.ceil, "nearest": ranks.round}
    if interpolation not in roundings:
        raise RuntimeError(
            f"quantile: interpolation is linear, lower, higher, midpoint or nearest, not {interpolation!r}"
        )
    return at(roundings[interpolation]())


def _quantile(
    input: Tensor, q: Any, dim: int | None, keepdim: bool, interpolation: str, skip_nan: bool
) -> Tensor:
    if input.dtype not in (dtypes.float32, dtypes.float64) or not input.numel():
        raise RuntimeError(
            f"quantile takes one or more float32 or float64 values, not {input.dtype} of {tuple(input.shape)}"
        )
    fractions = _fractions(q, input)
    dims = range(input.ndim) if dim is None else [wrap_dim(dim, input.ndim)]
    rows = sort(input.flatten() if dim is None or not input.ndim else input.movedim(dim, -1)).values
    last = rows.shape[-1] - 1
    missing = rows.isnan().sum(-1, True, dtype=dtypes.int32)
    if skip_nan:
        ranks = fractions.flatten() * (last - missing).clamp_min(0)
    else:
        ranks = (fractions.flatten() * last).where(missing == 0, last)
    shape = [1 if at in dims else size for at, size in enumerate(input.shape) if keepdim or at not in dims]
    return _at_ranks(rows, ranks, interpolation).movedim(-1, 0).reshape([*fractions.shape, *shape])


@export(out=True)
def quantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The value at rank q * (n - 1) in sorted order. A vector of `q` adds a first dim."""
    return _quantile(input, q, dim, keepdim, interpolation, skip_nan=False)


@export(out=True)
def nanquantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """`quantile` of the values that are not NaN."""
    return _quantile(input, q, dim, keepdim, interpolation, skip_nan=True)


@export(out=True)
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The least of the most frequent values along a dim, and the last index that holds it."""
    if input.dtype.is_complex:
        raise unsupported("mode", input.dtype)
    checked_length("mode", input, dim)
    if not input.ndim:
        return sort(input, dim)
    rows, order = sort(input.detach().movedim(dim, -1))
    ends = count_below(rows, rows, True)
    longest = (ends - count_below(rows, rows, False)).argmax(-1, keepdim=True)
    return picked(input, dim, order.gather(-1, ends.gather(-1, longest) - 1).movedim(-1, dim), keepdim)
