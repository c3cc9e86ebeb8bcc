"""Pools that are given their output size and work out their windows."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..._api.export import export
from ..._core import narrowed, widened
from ..._graph.dtypes import int64
from ..._ops.base.arguments import with_size
from ..._ops.base.creation import arange
from ..._ops.random.generator import rand
from ..._tensor import Tensor
from ._padding import sliding_axes, windows
from ._pooling import pick_maxima
from ._shared import Sizes, check_rank, floating, last_dims, per_dim, table, weighted_taps

OutputSize: TypeAlias = int | Sequence[int | None] | None  # None keeps the input's size


def _output_sizes(name: str, rank: int, input: Tensor, output_size: OutputSize) -> list[int]:
    check_rank(name, input, rank + 1, rank + 2)
    sizes = input.shape[-rank:]
    wanted = list(output_size) if isinstance(output_size, Sequence) else [output_size] * rank
    if len(wanted) != rank or 0 in sizes or any(count is not None and count < 1 for count in wanted):
        raise RuntimeError(f"{name}: cannot pool a size of {tuple(sizes)} to {output_size}")
    return [
        size if count is None else operator.index(count) for size, count in zip(sizes, wanted, strict=True)
    ]


def _bins(size: int, count: int) -> tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]]:
    """The elements of each window and their weights in its mean. Padding repeats one at weight 0."""
    edges = np.arange(count + 1, dtype=np.int64)[:, None] * size
    starts, ends = edges[:-1] // count, -(-edges[1:] // count)
    taps = starts + np.arange((ends - starts).max())
    return np.minimum(taps, ends - 1), (taps < ends) / (ends - starts)


def _binned(input: Tensor, counts: Sequence[int]) -> Tensor:
    """(..., *sizes) as (..., *counts, *window). It is a view where the counts divide the sizes."""
    for dim, count in enumerate(counts, input.ndim - len(counts)):
        if input.shape[dim] % count:
            input = input.index_select(dim, table(_bins(input.shape[dim], count)[0].ravel(), input))
        input = input.unflatten(dim, (count, input.shape[dim] // count)).movedim(dim + 1, -1)
    return input


def _adaptive_avg_pool(rank: int, input: Tensor, output_size: OutputSize) -> Tensor:
    name = f"adaptive_avg_pool{rank}d"
    counts = _output_sizes(name, rank, input, output_size)
    if set(counts) == {1} and not input.dtype.is_floating_point:  # PyTorch's error is that of `mean`
        raise RuntimeError(f"{name} needs a floating point tensor, not {input.dtype}")
    x = floating(name, input)
    for dim, count in enumerate(counts, -rank):
        if x.shape[dim] % count:
            x = weighted_taps(x, dim, *_bins(x.shape[dim], count))
    return _binned(x, counts).mean(last_dims(rank)).to(input.dtype)


def _adaptive_max_pool(rank: int, input: Tensor, output_size: OutputSize, return_indices: bool) -> Any:
    name = f"adaptive_max_pool{rank}d"
    counts = _output_sizes(name, rank, input, output_size)
    return pick_maxima(input, rank, lambda tensor, _: _binned(tensor, counts), return_indices)


def _fractional_starts(shifts: Tensor, size: int, kernel: int, count: int) -> Tensor:
    """Along one dim, the (..., count) first elements of windows that are a fractional stride apart."""
    stride = (size - kernel) / max(count - 1, 1)
    steps, shifts = arange(count, device=shifts.device), shifts.unsqueeze(-1)
    starts = ((steps + shifts) * stride).to(int64) - (shifts * stride).to(int64)
    return starts.masked_fill(steps == count - 1, size - kernel)


def _fractional_max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None,
    output_ratio: float | Sequence[float] | None,
    return_indices: bool,
    random_samples: Tensor | None,
) -> Any:
    name = f"fractional_max_pool{rank}d"
    check_rank(name, input, rank + 1, rank + 2)
    input, random_samples = narrowed(input, random_samples)
    planes, sizes = input.shape[:-rank], input.shape[-rank:]
    if output_size is None:
        if output_ratio is None:
            raise ValueError(f"{name} needs an output_size or an output_ratio")
        output_size = np.multiply(sizes, output_ratio).astype(np.int64).tolist()
    counts, kernel = per_dim("output_size", output_size, rank), per_dim("kernel_size", kernel_size, rank)
    samples = rand((*planes, rank), device=input.device) if random_samples is None else random_samples
    if samples.ndim > len(planes) + 1:
        samples = samples[0]
    # In 2D, PyTorch lists the width first.
    shifts = widened(samples).unbind(-1)[:: -1 if rank == 2 else 1]

    places: Any = 0
    for dim, (size, width, count) in enumerate(zip(sizes, kernel, counts, strict=True)):
        if min(count, width) < 1 or count + width - 1 > size:
            raise RuntimeError(f"{name}: {counts} windows of size {kernel} do not fit in {tuple(sizes)}")
        starts = _fractional_starts(shifts[dim], size, width, count)
        places = places * (size - width + 1) + starts.reshape(*planes, *with_size((1,) * rank, dim, count))

    def chosen(pooled: Tensor) -> Tensor:
        return pooled.flatten(-rank).gather(-1, places.flatten(-rank)).reshape(places.shape)

    # All windows of stride 1 form a view, whereas gathering only the chosen ones would copy.
    axes = sliding_axes(name, sizes, kernel, 1, 0, 1)
    found = pick_maxima(input, rank, lambda tensor, fill: windows(tensor, axes, fill), return_indices)
    return (chosen(found[0]), chosen(found[1])) if isinstance(found, tuple) else chosen(found)


@export("torch", "torch.nn.functional")
def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover the input evenly."""
    return _adaptive_avg_pool(1, input, output_size)


@export("torch.nn.functional")
def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover the input evenly."""
    return _adaptive_avg_pool(2, input, output_size)


@export("torch.nn.functional")
def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover the input evenly."""
    return _adaptive_avg_pool(3, input, output_size)


@export("torch.nn.functional")
def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maxima of `output_size` windows that cover the input evenly."""
    return _adaptive_max_pool(1, input, output_size, return_indices)


@export("torch.nn.functional")
def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maxima of `output_size` windows that cover the input evenly."""
    return _adaptive_max_pool(2, input, output_size, return_indices)


@export("torch.nn.functional")
def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maxima of `output_size` windows that cover the input evenly."""
    return _adaptive_max_pool(3, input, output_size, return_indices)


@export("torch.nn.functional")
def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Max pooling with randomly uneven strides, to `output_size` or to `output_ratio` of the input."""
    return _fractional_max_pool(
        2, input, kernel_size, output_size, output_ratio, return_indices, _random_samples
    )


@export("torch.nn.functional")
def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Max pooling with randomly uneven strides, to `output_size` or to `output_ratio` of the input."""
    return _fractional_max_pool(
        3, input, kernel_size, output_size, output_ratio, return_indices, _random_samples
    )
