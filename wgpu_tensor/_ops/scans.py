"""Running products and extremes. Each takes log2(n) passes, which double the reach of every element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._graph import dtypes
from .._graph.layout import contiguous_format
from .arguments import with_size, wrap_dim
from .comparison import maximum, minimum
from .creation import arange
from .declare import BITS
from .join import cat
from .promotion import cast, in_full_precision, unsupported, widened
from .reduction import ValuesAndIndices
from .transcendental import logaddexp

if TYPE_CHECKING:
    from .._tensor import Tensor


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


def cumprod(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running product along a dim."""
    of = dtype or (dtypes.int64 if input.dtype._category in BITS else in_full_precision(input).dtype)
    return cast(scan(lambda before, own: before * own, widened(cast(input, of)), dim), of)


def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """log(cumsum(exp(input))) along a dim, without overflow."""
    if not dtypes.is_differentiable(input.dtype):
        raise unsupported("logcumsumexp", input.dtype)
    result = cast(scan(logaddexp, widened(input), dim), input.dtype)
    if not input.dtype.is_complex or not input.ndim or input.size(dim) < 2:
        return result
    return result + 2j * math.pi * _turns_off_branch(input.detach(), result.detach(), dim)


def _turns_off_branch(terms: Tensor, logs: Tensor, dim: int) -> Tensor:
    """Adding one term at a time, as PyTorch does, keeps each logarithm on the branch of the larger addend."""
    before = cat([terms.narrow(dim, 0, 1), logs.narrow(dim, 0, logs.size(dim) - 1)], dim)
    takes_over = terms.real >= before.real
    steps = ((terms.where(takes_over, before) - logs).imag / (2 * math.pi)).round().nan_to_num()
    return scan(lambda earlier, own: earlier + own, steps, dim, takes_over.cumsum(dim, dtype=dtypes.int32))


def _running_extreme(better: Callable[[Tensor, Tensor], Tensor], input: Tensor, dim: int) -> ValuesAndIndices:
    source, dim = input.detach(), wrap_dim(dim, input.ndim)
    is_record = (scan(better, source, dim) == source) | source.isnan()
    size = input.shape[dim] if input.ndim else 1
    places = arange(size, dtype=dtypes.int32, device=input.device)
    places = places.view(with_size((1,) * input.ndim, dim, size)[: input.ndim])
    indices = scan(maximum, places.where(is_record, 0), dim).long()
    return ValuesAndIndices(input.gather(dim, indices), indices)


def cummax(input: Tensor, dim: int) -> ValuesAndIndices:
    """The greatest value so far along a dim, and the last index that held it."""
    return _running_extreme(maximum, input, dim)


def cummin(input: Tensor, dim: int) -> ValuesAndIndices:
    """The least value so far along a dim, and the last index that held it."""
    return _running_extreme(minimum, input, dim)
