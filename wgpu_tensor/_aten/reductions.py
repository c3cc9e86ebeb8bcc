"""Norms, distinct values and histograms, where ATen's arguments are not those of the public function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import wgpu_tensor as ours

from .._tensor import Tensor
from .table import implements

implements("_logcumsumexp")(ours.logcumsumexp)
implements("_is_all_true")(ours.all)
implements("_is_any_true")(ours.any)


@implements("norm.Scalar norm.ScalarOpt_dtype norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype")
def _norm(
    input: Tensor, p: float | None = 2, dims: Sequence[int] = (), keepdim: bool = False, **options: Any
) -> Tensor:
    return ours.linalg.vector_norm(input, 2 if p is None else p, dims or None, keepdim, **options)


def _distinct(
    find: Callable[..., Any],
    input: Tensor,
    inverse: bool = False,
    counts: bool = False,
    dim: int | None = None,
) -> tuple[Tensor, ...]:
    """A result that is not asked for is empty."""
    found = find(input, return_inverse=inverse, return_counts=counts, dim=dim)
    results = iter(found if inverse or counts else [found])
    return tuple(
        next(results) if flag else input.new_empty(0, dtype=ours.int64) for flag in (True, inverse, counts)
    )


implements("unique_consecutive")(functools.partial(_distinct, ours.unique_consecutive))
implements("_unique2")(lambda input, sorted=True, *flags: _distinct(ours.unique, input, *flags))
implements("_unique")(lambda input, sorted=True, *flags: _distinct(ours.unique, input, *flags)[:2])
implements("unique_dim")(
    lambda input, dim, sorted=True, inverse=False, counts=False: _distinct(
        ours.unique, input, inverse, counts, dim
    )
)
implements("unique_dim_consecutive")(
    lambda input, dim, inverse=False, counts=False: _distinct(
        ours.unique_consecutive, input, inverse, counts, dim
    )
)


@implements("histc")
def _histc(input: Tensor, *args: Any) -> Tensor:
    """As on CUDA it takes integers too, which is how a mixture of experts counts each one's tokens."""
    if input.is_floating_point() or input.is_complex() or input.dtype is ours.bool:
        return ours.histc(input, *args)
    return _integer_histc(input.long(), *args).to(input.dtype)


def _integer_histc(values: Tensor, bins: int = 100, least: Any = 0, most: Any = 0) -> Tensor:
    if bins <= 0 or least > most:
        raise RuntimeError(f"histc: cannot make {bins} bins from {least} to {most}")
    low, high = (values.new_full((), end) for end in (least, most))
    if least == most and values.numel():
        low, high = values.amin(), values.amax()
    margin = (low == high).long()
    values, span = values.flatten() - (low - margin), high - low + 2 * margin
    places = (values * bins // span).clamp_max(bins - 1).where((values >= 0) & (values <= span), bins)
    ones = values.new_ones(len(values), dtype=ours.int32)
    return ones.new_zeros(bins + 1).index_add(0, places, ones)[:bins]  # the rest go to a spare bin


implements("_histogramdd_bin_edges")(lambda *args, **options: ours.histogramdd(*args, **options).bin_edges)
implements("_histogramdd_from_bin_cts _histogramdd_from_bin_tensors")(
    lambda *args, **options: ours.histogramdd(*args, **options).hist
)
