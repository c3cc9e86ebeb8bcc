"""Running sums, which have a kernel, and running products and extremes, which take log2(n) passes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..._core import apply, cast, chunks, overwrite, widened
from ..._core.rules import LINEAR, Rule, batch_in_front
from ..._graph import dtypes
from ..._graph.layout import contiguous_format
from ..._graph.primitives import (
    Primitive,
)
from ..base.arguments import with_size, wrap_dim
from ..base.creation import arange
from ..base.promotion import in_full_precision, unsupported
from ..base.results import ValuesAndIndices
from ..elementwise.comparison import maximum, minimum, where
from ..elementwise.declare import BITS
from ..elementwise.transcendental import logaddexp
from ..shape.join import cat
from .folds import _for_totals

if TYPE_CHECKING:
    from ..._tensor import Tensor


def scan(
    combine: Callable[[Tensor, Tensor], Tensor], input: Tensor, dim: int, segments: Tensor | None = None
) -> Tensor:
    """Folds each element with all before it along a dim; with `segments`, only within a run of equal ones."""
    dim = wrap_dim(dim, input.ndim)
    size = input.shape[dim] if input.ndim else 1
    if size <= 1:
        return input.clone(memory_format=contiguous_format)
    for bit in range((size - 1).bit_length()):
        reach = 1 << bit
        done, later = input.split([reach, size - reach], dim)
        folded = combine(input.narrow(dim, 0, size - reach), later)
        if segments is not None:
            same = segments.narrow(dim, 0, size - reach) == segments.narrow(dim, reach, size - reach)
            folded = folded.where(same, later)
        input = cat([done, folded], dim)
    return input.contiguous()


@export(out=True)
def cumprod(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running product along a dim."""
    of = dtype or (dtypes.int64 if input.dtype._category in BITS else in_full_precision(input).dtype)
    return cast(scan(lambda before, own: before * own, widened(cast(input, of)), dim), of)


@export(out=True)
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """log(cumsum(exp(input))) along a dim, without overflow."""
    if not dtypes.is_differentiable(input.dtype):
        raise unsupported("logcumsumexp", input.dtype)
    result = cast(scan(logaddexp, widened(input), dim), input.dtype)
    if not input.dtype.is_complex or not input.ndim or input.size(dim) < 2:
        return result
    return result + 2j * math.pi * _branch_offsets(input.detach(), result.detach(), dim)


def _branch_offsets(terms: Tensor, logs: Tensor, dim: int) -> Tensor:
    """Multiples of 2 pi i that put each complex logarithm on its larger addend's branch, as in PyTorch."""
    before = cat([terms.narrow(dim, 0, 1), logs.narrow(dim, 0, logs.size(dim) - 1)], dim)
    takes_over = terms.real >= before.real
    steps = ((terms.where(takes_over, before) - logs).imag / (2 * math.pi)).round().nan_to_num()
    return scan(lambda earlier, own: earlier + own, steps, dim, takes_over.cumsum(dim, dtype=dtypes.int32))


def _running_extreme(better: Callable[[Tensor, Tensor], Tensor], input: Tensor, dim: int) -> ValuesAndIndices:
    if input.dtype.is_complex:
        raise unsupported("cummax or cummin", input.dtype)
    source, dim = input.detach(), wrap_dim(dim, input.ndim)
    is_record = (scan(better, source, dim) == source) | source.isnan()
    size = input.shape[dim] if input.ndim else 1
    places = arange(size, dtype=dtypes.int32, device=input.device)
    places = places.view(with_size((1,) * input.ndim, dim, size)[: input.ndim])
    indices = scan(maximum, places.where(is_record, 0), dim).long()
    return ValuesAndIndices(input.gather(dim, indices), indices)


@export(out=True)
def cummax(input: Tensor, dim: int) -> ValuesAndIndices:
    """The greatest value so far along a dim, and the last index that held it."""
    return _running_extreme(maximum, input, dim)


@export(out=True)
def cummin(input: Tensor, dim: int) -> ValuesAndIndices:
    """The least value so far along a dim, and the last index that held it."""
    return _running_extreme(minimum, input, dim)


def _cumsum_in_chunks(out: Tensor, operands: Sequence[Any], dim: int) -> None:
    """Each chunk starts from the totals of those before it."""
    carried = out.new_zeros(with_size(out._layout.shape, dim, 1), dtype=dtypes.accumulator(out.dtype))
    tensors = [out, *operands, carried]
    for _, (part, source, before) in chunks.split(CUMSUM, tensors, [chunks.across(out, dim)] * 3):
        sums = apply(CUMSUM, widened(source), attrs=dim) + before
        overwrite(part, cast(sums, out.dtype))
        overwrite(before, sums.narrow(dim, -1, 1))


# attrs: the dim
CUMSUM = Primitive(
    "cumsum",
    vjp=[Rule(lambda g, attrs: g.flip(attrs).cumsum(attrs).flip(attrs))],
    jvp=LINEAR,
    batch=batch_in_front(lambda dim, size: dim + 1),
    in_chunks=_cumsum_in_chunks,
)


@export(out=True)
def cumsum(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running sum along a dim."""
    if input.requires_grad and dtype and dtypes.is_half(dtype) and input.dtype is dtypes.float32:
        # The terms are rounded, but the sums of the gradient keep the input's precision.
        exact = input.detach()
        return cast(cumsum(input + where(exact.isfinite(), cast(exact, dtype) - exact, 0), dim), dtype)
    dim, input = wrap_dim(dim, input.ndim), _for_totals(input, dtype)
    return apply(CUMSUM, input, attrs=dim) if input.ndim else input.clone()
