"""Pools over sliding windows. Each takes ([N,] C, *spatial), and its stride defaults to its kernel size."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._api.export import export
from ..._core import widened
from ..._core.autograd.tape import is_tracked
from ..._graph.dtypes import bool_, int32, int64
from ..._ops.base.creation import arange
from ..._ops.base.pieces import reduced_in_pieces
from ..._ops.base.promotion import unsupported
from ..._tensor import Tensor
from ._padding import Axis, sliding_axes, windows
from ._shared import Sizes, check_rank, floating, last_dims, per_dim, table
from ._window_sums import window_sums


def _axes(
    name: str,
    rank: int,
    input: Tensor,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil: bool,
) -> list[Axis]:
    check_rank(name, input, rank + 1, rank + 2)
    if 0 in input.shape[-rank - 1 :]:
        raise RuntimeError(f"{name}: only the batch may be empty, but the shape is {tuple(input.shape)}")
    if stride is None or stride in ((), []):
        stride = kernel
    axes = sliding_axes(name, input.shape[-rank:], kernel, stride, padding, dilation, ceil)
    if any(axis.padding > axis.kernel // 2 for axis in axes):
        raise RuntimeError(f"{name}: padding {padding} is more than half of the kernel size {kernel}")
    return axes


def pick_maxima(
    input: Tensor, rank: int, windows_of: Callable[[Tensor, float], Tensor], return_indices: bool
) -> Tensor | tuple[Tensor, Tensor]:
    """The largest element of each window. `windows_of(tensor, fill)` cuts the last `rank` dims into them."""
    if input.dtype is bool_ or input.dtype.is_complex:
        raise unsupported("max pooling", input.dtype)
    dims = last_dims(rank)
    lowest = -math.inf if input.dtype.is_floating_point else int(np.iinfo(input.dtype._storage).min)
    values = windows_of(input.detach(), lowest)
    peaks = values.amax(dims, keepdim=True)
    if not (return_indices or is_tracked(input)):
        return peaks.squeeze(dims)

    # Among equal elements the first takes the whole gradient, where `amax` would share it out.
    # Among NaNs it is the last, as in PyTorch, so their places are ranked as negative numbers.
    area = math.prod(input.shape[-rank:])
    places = windows_of(arange(area, dtype=int32, device=input.device).reshape(input.shape[-rank:]), area)

    def first_peak(values: Tensor, peaks: Tensor, places: Tensor) -> Tensor:
        is_nan = values.isnan()
        return (places.where((values == peaks) | is_nan, area) ^ -is_nan.int()).amin(dims, keepdim=True)

    ranks = reduced_in_pieces(first_peak, (values, peaks, places), dims).squeeze(dims)
    indices = ranks.maximum(~ranks).to(int64)
    maxima = input.flatten(-rank).gather(-1, indices.flatten(-rank)).reshape(indices.shape)
    return (maxima, indices) if return_indices else maxima


def _max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    name = f"max_pool{rank}d"
    axes = _axes(name, rank, input, kernel_size, stride, padding, dilation, ceil_mode)
    return pick_maxima(input, rank, lambda tensor, fill: windows(tensor, axes, fill), return_indices)


def _counts(axis: Axis, include_padding: bool) -> np.ndarray[Any, Any]:
    """How many elements each window along an axis averages. The overhang of `ceil_mode` never counts."""
    starts = np.arange(axis.steps) * axis.stride - axis.padding
    margin = axis.padding if include_padding else 0
    return np.minimum(starts + axis.kernel, axis.size + margin) - np.maximum(starts, -margin)


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Tensor:
    name = f"avg_pool{rank}d"
    axes = _axes(name, rank, input, kernel_size, stride, padding, 1, ceil_mode)
    if divisor_override == 0:
        raise RuntimeError(f"{name}: divisor_override cannot be 0")
    is_whole = input.dtype is int64
    sums = window_sums(input if is_whole else floating(name, input), axes)
    counts: Any = math.prod(np.ix_(*(_counts(axis, count_include_pad) for axis in axes)))
    varies = divisor_override is None and counts.min() != counts.max()
    divisor = table(counts, sums, sums.dtype) if varies else divisor_override or int(counts.max())
    return sums.div(divisor, rounding_mode="trunc" if is_whole else None).to(input.dtype)


def _lp_pool(
    rank: int, input: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None, ceil_mode: bool
) -> Tensor:
    if norm_type == 0:
        raise ValueError("lp_pool: norm_type cannot be 0")
    if math.isinf(norm_type):
        sign = math.copysign(1, norm_type)
        return sign * _max_pool(rank, sign * input.abs(), kernel_size, stride, 0, 1, ceil_mode, False)
    means = _avg_pool(rank, widened(input) ** norm_type, kernel_size, stride, 0, ceil_mode, True, None)
    sums = means * math.prod(per_dim("kernel_size", kernel_size, rank))
    # The mask keeps the root's infinite slope at 0 out of the gradient.
    return (sums.masked_fill(sums == 0, 0) ** (1 / norm_type)).to(input.dtype)


def _max_unpool(
    rank: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    output_size: Sequence[int] | None,
) -> Tensor:
    name = f"max_unpool{rank}d"
    check_rank(name, input, rank + 1, rank + 2)
    if indices.shape != input.shape:
        raise RuntimeError(
            f"{name}: indices {tuple(indices.shape)} must match the input {tuple(input.shape)}"
        )
    kernel = per_dim("kernel_size", kernel_size, rank)
    strides, margins = per_dim("stride", stride or kernel, rank), per_dim("padding", padding, rank)
    least = (np.array(input.shape[-rank:]) - 1) * strides + kernel - 2 * np.array(margins)
    sizes = least.tolist() if output_size is None else list(output_size)[-rank:]
    if len(sizes) != rank or (abs(sizes - least) >= strides).any():
        raise ValueError(f"{name}: output_size {output_size} is not within a stride of {least.tolist()}")
    result = input.new_zeros((*input.shape[:-rank], math.prod(sizes)))
    return result.scatter(-1, indices.flatten(-rank), input.flatten(-rank)).unflatten(-1, sizes)


@export("torch", "torch.nn.functional")
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window, and on request its index in the flattened spatial dims."""
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@export("torch", "torch.nn.functional")
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window, and on request its index in the flattened spatial dims."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@export("torch", "torch.nn.functional")
def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window, and on request its index in the flattened spatial dims."""
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@export("torch", "torch.nn.functional")
def max_pool1d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool1d`, which gives the indices too whatever `return_indices` is."""
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, True)


@export("torch.nn.functional")
def max_pool2d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d`, which gives the indices too whatever `return_indices` is."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, True)


@export("torch.nn.functional")
def max_pool3d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool3d`, which gives the indices too whatever `return_indices` is."""
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, True)


@export("torch", "torch.nn.functional")
def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window, or its sum over `divisor_override`."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@export("torch.nn.functional")
def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window, or its sum over `divisor_override`."""
    return _avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@export("torch.nn.functional")
def avg_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window, or its sum over `divisor_override`."""
    return _avg_pool(3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@export("torch.nn.functional")
def lp_pool1d(
    input: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """`sum(x ** p) ** (1 / p)` over each window."""
    return _lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


@export("torch.nn.functional")
def lp_pool2d(
    input: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """`sum(x ** p) ** (1 / p)` over each window."""
    return _lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


@export("torch.nn.functional")
def lp_pool3d(
    input: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """`sum(x ** p) ** (1 / p)` over each window."""
    return _lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)


@export("torch.nn.functional")
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts a max pool's results back at their `indices`, among zeros."""
    return _max_unpool(1, input, indices, kernel_size, stride, padding, output_size)


@export("torch.nn.functional")
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts a max pool's results back at their `indices`, among zeros."""
    return _max_unpool(2, input, indices, kernel_size, stride, padding, output_size)


@export("torch.nn.functional")
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts a max pool's results back at their `indices`, among zeros."""
    return _max_unpool(3, input, indices, kernel_size, stride, padding, output_size)
