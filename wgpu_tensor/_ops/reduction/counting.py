"""Distinct values, and how many values fall in each bin."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._api.export import export
from ..._core import cast, is_tensor, on_one_device, widened
from ..._graph import dtypes
from ..base.arguments import wrap_dim
from ..base.creation import arange
from ..base.promotion import unsupported
from ..elementwise.checks import provided
from ..elementwise.comparison import where
from ..indexing.gathering import flat_nonzero
from ..indexing.searching import count_below
from ..indexing.sorting import argsort, sort
from ..shape.join import cat, stack
from ..shape.padding import resized

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _ranks(matrix: Tensor) -> Tensor:
    """For each element, how many in its row are less."""
    return count_below(sort(matrix).values, matrix, False).long()


def _order_of_rows(rows: Tensor) -> Tensor:
    """Sorts rows lexicographically. Each round merges the ranks of neighbouring columns into one key."""
    keys = rows.t()
    while len(keys) > 1:
        ranks = resized(_ranks(keys), 0, len(keys) + len(keys) % 2)
        keys = ranks[::2] * (len(rows) + 1) + ranks[1::2]
    return argsort(keys[0])


def _distinct(
    input: Tensor, dim: int | None, anywhere: bool, return_inverse: bool, return_counts: bool
) -> Any:
    along = 0 if dim is None else wrap_dim(dim, input.ndim)
    source = input.detach().flatten() if dim is None else input.detach()
    count = source.size(along)
    if count and not source.numel():
        raise RuntimeError(f"unique: the slices of shape {tuple(input.shape)} along dim {dim} are empty")
    rows = source.movedim(along, 0).reshape(count, source.numel() // count if count else 1)
    order = _order_of_rows(rows) if anywhere else arange(count, device=input.device)
    rows = rows.index_select(0, order) if anywhere else rows
    is_first = cat([rows.new_ones(min(count, 1), dtype=dtypes.bool_), (rows[1:] != rows[:-1]).any(1).bool()])
    starts = flat_nonzero(is_first)

    results = [source.movedim(along, 0).index_select(0, order.gather(0, starts)).movedim(0, along)]
    if return_inverse:
        groups = order.scatter(0, order, is_first.cumsum(0, dtype=dtypes.int32).long() - 1)
        results.append(groups.view(input.shape) if dim is None else groups)
    if return_counts:
        results.append(cat([starts, starts.new_full((1,), count)])[1:] - starts)
    return tuple(results) if len(results) > 1 else results[0]


@export()
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along a dim, always in order. Their number is read back.

    On request, also which of them each of the input's is, and how often each occurs.
    """
    if input.dtype.is_complex:
        raise unsupported("unique", input.dtype)
    return _distinct(input, dim, True, return_inverse, return_counts)


@export()
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """`unique`, but it merges only neighbours and keeps their order."""
    return _distinct(input, dim, False, return_inverse, return_counts)


def _totals(places: Tensor, weights: Tensor | None, size: int) -> Tensor:
    weights = places.new_ones(places.shape, dtype=dtypes.int32) if weights is None else weights
    return weights.new_zeros(size).scatter_add(0, places, weights)


@export()
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2... occurs, or the sum of its weights. The greatest value is read back."""
    if input.dtype._category is not dtypes.Category.INTEGER:
        raise unsupported("bincount", input.dtype)
    if input.ndim != 1:
        raise RuntimeError(f"bincount takes a vector, but got shape {tuple(input.shape)}")
    if weights is not None and weights.shape != input.shape:
        raise RuntimeError(f"bincount: got weights of shape {tuple(weights.shape)} for {len(input)} values")
    least, greatest = stack([input.amin(), input.amax()]).tolist() if len(input) else (0, -1)
    if least < 0 or minlength < 0:
        raise RuntimeError(f"bincount: neither a value nor minlength may be negative: {least}, {minlength}")
    size = max(greatest + 1, minlength)
    if weights is None or not len(input):
        return _totals(input.int(), None, size).long()
    terms = cast(weights.detach(), dtypes.float32 if weights.dtype is dtypes.float32 else dtypes.float64)
    places, terms = on_one_device((input.int(), terms))
    return _totals(places, terms, size)


def _values(name: str, input: Tensor) -> Tensor:
    if not input.dtype.is_floating_point:
        raise NotImplementedError(f"{name} takes a floating point tensor, but got {input.dtype}")
    return widened(input.detach()).flatten()


def _bin_range(name: str, values: Tensor, bins: int, given: Sequence[float] | None) -> tuple[Tensor, Tensor]:
    if bins <= 0:
        raise RuntimeError(f"{name}: the number of bins must be above 0, but is {bins}")
    if given is None and len(values):
        low, high = values.amin(), values.amax()
        low = provided(
            low.isfinite() & high.isfinite(), low, f"{name}: the range of the values is not finite"
        )
    else:
        ends = (0, 1) if given is None else tuple(map(float, given))
        if len(ends) != 2 or not -math.inf < ends[0] <= ends[1] < math.inf:
            raise RuntimeError(f"{name}: {ends} is not a finite range from low to high")
        low, high = (values.new_full((), end) for end in ends)
    margin = (low == high) * (1 if name == "histc" else 0.5)
    return low - margin, high + margin


def _binned(places: Tensor, inside: Tensor, bins: int, weights: Tensor | None) -> Tensor:
    return _totals(where(inside, places, bins), weights, bins + 1)[:bins]  # the rest go to a spare bin


@export(out=True)
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """Counts in equal bins from `min` to `max`. If those are equal, the bins span the data."""
    values = _values("histc", input)
    low, high = _bin_range("histc", values, bins, None if min == max and len(values) else (min, max))
    places = ((values - low) * bins / (high - low)).int().clamp_max(bins - 1)
    return cast(_binned(places, (values >= low) & (values <= high), bins, None), input.dtype)


@export("torch.return_types")
class Histogram(NamedTuple):
    """The result of `histogram`."""

    hist: Tensor
    bin_edges: Tensor


def _edges(name: str, values: Tensor, bins: Any, limits: Sequence[float] | None) -> Tensor:
    if not is_tensor(bins):
        low, high = _bin_range(name, values, bins, limits)
        return low.lerp(high, arange(bins + 1, dtype=values.dtype, device=values.device) / bins)
    if bins.ndim != 1 or len(bins) < 2 or limits is not None:
        raise RuntimeError(f"{name}: a tensor of bins must be a vector of edges, with no range beside it")
    return cast(bins.detach(), values.dtype)


def _histogram_of(
    name: str, columns: Sequence[Tensor], edges: Sequence[Tensor], weight: Tensor | None, density: bool
) -> Tensor:
    """The histogram of the points whose coordinates are `columns`."""
    places: Any = 0
    inside: Any = True
    volumes = edges[0].new_ones(())
    for values, ends in zip(columns, edges, strict=True):
        count = len(ends) - 1
        places = places * count + (count_below(ends, values, True) - 1).clamp_max(count - 1)
        inside = inside & (values >= ends[0]) & (values <= ends[-1])
        volumes = volumes.unsqueeze(-1) * ends.diff()
    weights = None if weight is None else _values(name, weight)
    totals = cast(_binned(places, inside, volumes.numel(), weights), volumes.dtype).view(volumes.shape)
    return totals / totals.sum() / volumes if density else totals


@export(out=True)
def histogram(
    input: Tensor,
    bins: Any = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """Counts or sums of weights, in a number of equal bins or between a tensor of edges."""
    values = _values("histogram", input)
    if weight is not None and weight.shape != input.shape:
        raise RuntimeError(f"histogram: weight has shape {tuple(weight.shape)}, not {tuple(input.shape)}")
    edges = _edges("histogram", values, bins, range)
    totals = _histogram_of("histogram", [values], [edges], weight, density)
    return Histogram(cast(totals, input.dtype), cast(edges, input.dtype))


@export("torch.return_types")
class HistogramInDims(NamedTuple):
    """The result of `histogramdd`."""

    hist: Tensor
    bin_edges: tuple[Tensor, ...]


@export()
def histogramdd(
    input: Tensor,
    bins: Any,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> HistogramInDims:
    """`histogram` of points whose coordinates are the last dim. `range` lists each one's low and high."""
    if input.ndim < 2 or not input.shape[-1] or (weight is not None and weight.shape != input.shape[:-1]):
        raise RuntimeError(
            f"histogramdd takes points of shape (..., N) and a weight for each, but got {tuple(input.shape)}"
        )
    columns = [_values("histogramdd", each) for each in input.unbind(-1)]
    bins = [bins] * len(columns) if isinstance(bins, int) else bins
    if len(bins) != len(columns) or (range is not None and len(range) != 2 * len(columns)):
        raise RuntimeError(f"histogramdd: bins and range must cover each of the {len(columns)} coordinates")
    edges = [
        _edges("histogramdd", values, bins[at], range and range[2 * at : 2 * at + 2])
        for at, values in enumerate(columns)
    ]
    totals = _histogram_of("histogramdd", columns, edges, weight, density)
    return HistogramInDims(cast(totals, input.dtype), tuple(cast(each, input.dtype) for each in edges))
