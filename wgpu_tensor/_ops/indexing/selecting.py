"""Picks and places elements by flat positions, counts and masks."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..._core import TensorState, in_precision_of, on_one_device
from ..._graph import dtypes
from ..._graph.layout import broadcast_shapes, contiguous_format, preserve_format
from ..base.arguments import integers, with_size, wrap_dim
from ..base.conversion import laid_out
from ..base.creation import arange, order_like
from ..elementwise.declare import BITS
from ..shape.arranging import fill_region
from ..shape.views import broadcast_tensors
from .gathering import nonzero
from .searching import count_below

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _check_long(name: str, index: Tensor) -> None:
    if index.dtype is not dtypes.int64:
        raise RuntimeError(f"{name}() takes int64 indices, but got {index.dtype}")


@export(out=True)
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at positions in the flattened tensor."""
    _check_long("take", index)
    return input.reshape(input.numel())[index.reshape(index.numel())].view(index.shape)


@export()
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with `source` written or added at positions in the flattened tensor."""
    _check_long("put", index)
    if index.numel() != source.numel():
        raise IndexError(f"put: got {index.numel()} indices for {source.numel()} values")
    flat = input.flatten().index_put((index.flatten(),), source.flatten(), accumulate)
    return laid_out(flat.view(input.shape), order_like(input, preserve_format))


@export(out=True)
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other dims broadcast. With no dim, both are flattened."""
    _check_long("take_along_dim", indices)
    if dim is None:
        return input.flatten().gather(0, indices.flatten())
    if input.ndim != indices.ndim:
        raise RuntimeError(f"take_along_dim: input has {input.ndim} dims, but indices have {indices.ndim}")
    dim, size = wrap_dim(dim, input.ndim), input.size(dim)
    others = broadcast_shapes(with_size(input.shape, dim, 1), with_size(indices.shape, dim, 1))
    indices = indices.where(indices >= 0, indices + size).expand(with_size(others, dim, indices.shape[dim]))
    return input.expand(with_size(others, dim, size)).gather(dim, indices)


@export()
def argwhere(input: Tensor) -> Tensor:
    """`nonzero`, under NumPy's name."""
    return nonzero(input)


@export()
def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """The index along each dim, of positions in a flattened tensor of that shape."""
    sizes = integers([shape])
    if indices.dtype._category not in BITS or indices.dtype is dtypes.bool_:
        raise TypeError(f"unravel_index takes integers, but got {indices.dtype}")
    if min(sizes, default=0) < 0:
        raise ValueError(f"unravel_index: shape {sizes} has a negative size")
    steps = [math.prod(sizes[dim + 1 :]) for dim in range(len(sizes))]
    divisors, moduli = indices.new_tensor([steps, sizes], dtype=dtypes.int64)
    return (indices.unsqueeze(-1) // divisors % moduli).unbind(-1)


def _check_output_size(output_size: int | None, total: int) -> None:
    if output_size not in (None, total):
        raise RuntimeError(f"repeat_interleave: output_size is {output_size}, but the repeats sum to {total}")


def _repeated_positions(repeats: Tensor, output_size: int | None) -> Tensor:
    if repeats.ndim != 1 or repeats.dtype not in (dtypes.int32, dtypes.int64):
        raise RuntimeError(
            f"repeat_interleave: repeats must be a vector of int32 or int64, not {repeats.dtype} "
            f"of shape {tuple(repeats.shape)}"
        )
    if output_size is None or not repeats._executor.is_lazy:
        # One read gives both answers: a negative count makes the total negative.
        total = int(repeats.sum().masked_fill((repeats < 0).any(), -1))
        if total < 0:
            raise RuntimeError("repeat_interleave: repeats cannot be negative")
        _check_output_size(output_size, total)
        output_size = total
    places = arange(output_size, dtype=dtypes.int32, device=repeats.device)
    return count_below(repeats.cumsum(0, dtype=dtypes.int32), places, True).to(repeats.dtype)


@export()
def repeat_interleave(
    input: Tensor, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Repeats each slice along a dim. A tensor of counts has its sum read back, unless given `output_size`.

    With no `repeats`, repeats each index i `input[i]` times.
    """
    if repeats is None:
        return _repeated_positions(input, output_size)
    if dim is None:
        input, dim = input.flatten(), 0
    size, dim = input.size(dim), wrap_dim(dim, input.ndim)
    if isinstance(repeats, TensorState):
        input, counts = on_one_device((input, repeats))
        if counts.shape not in ((), (1,), (size,)):
            raise RuntimeError(
                f"repeat_interleave: counts of shape {tuple(counts.shape)} do not fit a dim of size {size}"
            )
        return input.index_select(dim, _repeated_positions(counts.expand(size), output_size))
    count = operator.index(repeats)
    if count < 0:
        raise RuntimeError("repeat_interleave: repeats cannot be negative")
    _check_output_size(output_size, size * count)
    spread = input.unsqueeze(dim + 1).expand(*input.shape[: dim + 1], count, *input.shape[dim + 1 :])
    return spread.clone(memory_format=contiguous_format).flatten(dim, dim + 1)


@export()
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy whose elements where `mask` is true come from `source`, in row-major order."""
    source = in_precision_of(input, source)
    if mask.dtype is not dtypes.bool_ or source.dtype is not input.dtype:
        raise RuntimeError(
            f"masked_scatter takes a bool mask and a source of {input.dtype}, "
            f"but got {mask.dtype} and {source.dtype}"
        )
    input, mask = broadcast_tensors(input, mask)
    chosen, values = mask.flatten(), source.flatten()
    if not len(values):
        if mask.any():
            raise RuntimeError("masked_scatter: the source is empty, but the mask is not")
        values = values.sum(0, keepdim=True, dtype=values.dtype)
    ranks = (chosen.cumsum(0, dtype=dtypes.int32) - 1).where(chosen, 0)
    return values.gather(0, ranks).view(mask.shape).where(mask, input).contiguous()


@export()
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `select(dim, index)` replaced by `src`."""
    result = input.clone()
    fill_region("select_scatter", result.select(dim, index), src)
    return result


@export(out=True)
def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy with `start:end:step` along a dim replaced by `src`."""
    result, before = input.clone(), (slice(None),) * wrap_dim(dim, input.ndim)
    fill_region("slice_scatter", result[(*before, slice(start, end, step))], src)
    return result


@export()
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with a diagonal replaced by `src`."""
    result = input.clone()
    fill_region("diagonal_scatter", result.diagonal(offset, dim1, dim2), src)
    return result
