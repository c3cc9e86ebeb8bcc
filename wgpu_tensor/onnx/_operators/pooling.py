"""Pools over sliding windows, and over whole planes."""

from __future__ import annotations

import math
from typing import Any, Literal, Unpack

import numpy as np

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._core import widened
from ...nn.functional._pooling import pick_maxima
from ...nn.functional._shared import last_dims, table
from .._registry import operator
from .windows import Window, given_axes, sliding_axes, windows


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: list[int],
    ceil_mode: int = 0,
    storage_order: Literal[0, 1] = 0,
    outputs: int,
    **window: Unpack[Window],
) -> Any:
    """The indices count through the whole input, with each plane column-major if `storage_order` is 1."""
    sizes = x.shape[2:]
    axes = sliding_axes(sizes, kernel_shape, window)
    found = pick_maxima(x, len(axes), lambda each, fill: windows(each, axes, fill, ceil_mode), outputs > 1)
    if isinstance(found, Tensor):
        return found
    maxima, indices = found
    area = math.prod(sizes)
    if storage_order:
        indices = table(np.arange(area).reshape(sizes, order="F").ravel(), x)[indices]
    planes = torch.arange(math.prod(x.shape[:2]), device=x.device).view(*x.shape[:2], *[1] * len(axes))
    return maxima, planes * area + indices


@operator("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    shape: list[int] | None = None,
    *,
    kernel_shape: list[int],
    **window: Unpack[Window],
) -> Tensor:
    if shape is None:
        axes = given_axes(x.shape[2:], kernel_shape, window)
        sizes = ((each.size - 1) * each.stride + each.reach - each.before - each.after for each in axes)
        shape = [*x.shape[:2], *sizes]
    return x.new_zeros(math.prod(shape)).scatter(0, indices.flatten(), x.flatten()).view(shape)


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: list[int],
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    **window: Unpack[Window],
) -> Tensor:
    """A window averages the input and, if asked, the `pads`. What `ceil_mode` adds past those is neither."""
    axes = sliding_axes(x.shape[2:], kernel_shape, window)
    sums = windows(widened(x), axes, 0, ceil_mode).sum(last_dims(len(axes)))
    counts = np.ones(())
    for axis in axes:
        low, high = (-axis.before, axis.size + axis.after) if count_include_pad else (0, axis.size)
        taps = axis.taps(ceil_mode)
        counts = np.multiply.outer(counts, ((low <= taps) & (taps < high)).sum(1))
    divisor = table(counts, sums, sums.dtype) if counts.min() < counts.max() else float(counts.max())
    return (sums / divisor).to(x.dtype)


@operator("LpPool")
def lp_pool(
    x: Tensor, *, kernel_shape: list[int], ceil_mode: int = 0, p: int = 2, **window: Unpack[Window]
) -> Tensor:
    axes = sliding_axes(x.shape[2:], kernel_shape, window)
    sums = windows(widened(x).abs() ** p, axes, 0, ceil_mode).sum(last_dims(len(axes)))
    return (sums ** (1 / p)).to(x.dtype)


def _over_planes(x: Tensor, values: Tensor) -> Tensor:
    return values.reshape(*x.shape[:2], *[1] * (x.ndim - 2))


def _planes(x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return _over_planes(x, _planes(x).mean(2))


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return _over_planes(x, _planes(x).amax(2))


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return _over_planes(x, _planes(x).norm(p, 2))
