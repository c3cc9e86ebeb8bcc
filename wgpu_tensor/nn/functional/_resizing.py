"""Changes of resolution. Interpolation goes one dim at a time, through tables made from the sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..._api.export import export
from ..._graph.dtypes import float64
from ..._graph.layout import contiguous_format
from ..._tensor import Tensor
from ._adaptive_pooling import adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d
from ._shared import Sizes, floating, per_dim, table, weighted_taps

_Array: TypeAlias = np.ndarray[Any, Any]
_NEAREST = ("nearest", "nearest-exact")
_SMOOTH_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


@export("torch.nn.functional")
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the spatial dims of (N, C, ...) to `size`, or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic" or "trilinear".
    """
    rank = input.ndim - 2
    if align_corners is not None and mode not in _SMOOTH_RANKS:
        raise ValueError(f"interpolate: align_corners does not apply to mode {mode!r}")
    if antialias and _SMOOTH_RANKS.get(mode) != 2:
        raise ValueError(f"interpolate: antialias applies to bilinear and bicubic, not to {mode!r}")
    if rank not in (1, 2, 3) or (mode not in (*_NEAREST, "area") and _SMOOTH_RANKS.get(mode) != rank):
        raise NotImplementedError(
            f"interpolate has no mode {mode!r} for an input of shape {tuple(input.shape)}"
        )
    counts, steps = _geometry(input.shape[2:], size, scale_factor, bool(recompute_scale_factor))
    if mode == "area":
        return (adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d)[rank - 1](input, counts)

    # Positions are rounded as PyTorch rounds them, which decides the nearest element in a tie.
    real = np.float64 if input.dtype is float64 else np.float32
    if mode in _NEAREST:
        return _nearest(input, counts, [real(step) for step in steps], 0.5 * (mode == "nearest-exact"))
    x = floating(f"interpolate with mode {mode!r}", input)
    # Dims that shrink go first, so that no intermediate is larger than both the input and the result.
    for dim in sorted(range(-rank, 0), key=lambda dim: counts[dim] > input.shape[dim]):
        length, count, step = x.shape[dim], counts[dim], steps[dim]
        if align_corners:
            step = (length - 1) / (count - 1) if count > 1 else 0
        if count != length or (mode == "bicubic" and step != 1):
            find_taps = _antialiased_taps if antialias else _taps
            x = weighted_taps(
                x, dim, *find_taps(length, count, real(step), mode == "bicubic", bool(align_corners))
            )
    return x.clone(memory_format=contiguous_format) if x is input else x.to(input.dtype)


def _geometry(
    lengths: Sequence[int], size: Sizes | None, scale_factor: float | Sequence[float] | None, recompute: bool
) -> tuple[tuple[int, ...], list[float]]:
    """The output's sizes, and the distance in input elements between its neighbours."""
    given: Any = scale_factor if size is None else size
    if (size is None) == (scale_factor is None) or (recompute and size is not None):
        raise ValueError(
            "interpolate takes either size or scale_factor; recompute_scale_factor needs the latter"
        )
    values = list(given) if isinstance(given, Sequence) else [given] * len(lengths)
    if len(values) != len(lengths):
        raise ValueError(
            f"interpolate: {given} does not have one value for each spatial dim of {tuple(lengths)}"
        )
    if size is None:
        counts = tuple(math.floor(length * factor) for length, factor in zip(lengths, values, strict=True))
    else:
        counts = per_dim("interpolate: size", values, len(lengths))
    if min(*counts, *lengths) < 1:
        raise RuntimeError(f"interpolate: cannot resize {tuple(lengths)} to {counts}")
    if size is None and not recompute:
        return counts, [1 / factor for factor in values]
    return counts, [length / count for length, count in zip(lengths, counts, strict=True)]


def _nearest(input: Tensor, counts: Sequence[int], steps: Sequence[Any], shift: float) -> Tensor:
    repeats = []
    for dim, (count, step) in enumerate(zip(counts, steps, strict=True), 2):
        length = input.shape[dim]
        taps = np.minimum(((np.arange(count, dtype=step.dtype) + shift) * step).astype(np.int64), length - 1)
        repeats.append(count // length)
        # A whole factor is a broadcast, whose gradient is a sum instead of a scatter.
        if not np.array_equal(taps, np.arange(length).repeat(repeats[-1])):
            input, repeats[-1] = input.index_select(dim, table(taps, input)), 1
    leading, lengths = input.shape[:2], input.shape[2:]
    spaced = input.reshape(*leading, *(size for length in lengths for size in (length, 1)))
    spread = spaced.expand(*leading, *(size for repeat in repeats for size in (-1, repeat)))
    return spread.clone(memory_format=contiguous_format).reshape(*leading, *counts)


@export("torch.nn.functional")
def upsample(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


@export("torch.nn.functional")
def upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """`interpolate` in its "nearest" mode."""
    return interpolate(input, size, scale_factor)


@export("torch.nn.functional")
def upsample_bilinear(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """`interpolate` in its "bilinear" mode, with the corners aligned."""
    return interpolate(input, size, scale_factor, "bilinear", align_corners=True)


def cubic_near(distance: Any, a: float) -> Any:
    """The cubic convolution kernel, at distances up to 1."""
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def cubic_far(distance: Any, a: float) -> Any:
    """The cubic convolution kernel, at distances from 1 to 2."""
    return (((distance - 5) * distance + 8) * distance - 4) * a


def _filter(distance: _Array, cubic: bool, a: float) -> _Array:
    if not cubic:
        return np.maximum(1 - distance, 0)
    return np.select([distance < 1, distance < 2], [cubic_near(distance, a), cubic_far(distance, a)])


def _taps(length: int, count: int, step: Any, cubic: bool, align_corners: bool) -> tuple[_Array, _Array]:
    outputs = np.arange(count, dtype=step.dtype)[:, None]
    centres = outputs * step if align_corners else (outputs + 0.5) * step - 0.5
    taps = np.floor(centres).astype(np.int64) + (np.arange(-1, 3) if cubic else np.arange(2))
    return taps.clip(0, length - 1), _filter(abs(taps - centres), cubic, a=-0.75)


def _antialiased_taps(
    length: int, count: int, step: Any, cubic: bool, align_corners: bool
) -> tuple[_Array, _Array]:
    """Shrinking stretches the filter, so that every input element counts."""
    stretch = max(step, 1)
    radius = stretch * (2 if cubic else 1)
    centres = (np.arange(count, dtype=step.dtype)[:, None] + 0.5) * step
    taps = np.maximum(centres - radius + 0.5, 0).astype(np.int64) + np.arange(2 * math.ceil(radius) + 1)
    weights = _filter(abs(taps + 0.5 - centres) / stretch, cubic, a=-0.5) * (taps < length)
    return np.minimum(taps, length - 1), weights / weights.sum(1, keepdims=True)


def _rearranged(input: Tensor, split: Sequence[int], order: Sequence[int], merged: Sequence[int]) -> Tensor:
    """Splits the last three dims into five, reorders those, and merges them into three again."""
    leading = input.shape[:-3]
    moved = input.reshape(*leading, *split).movedim(tuple(dim - 5 for dim in order), tuple(range(-5, 0)))
    return moved.clone(memory_format=contiguous_format).reshape(*leading, *merged)


@export("torch", "torch.nn.functional")
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Trades channels for resolution: (..., C * r * r, H, W) to (..., C, H * r, W * r)."""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-3] % (r * r):
        raise RuntimeError(f"pixel_shuffle: {tuple(input.shape)} is not (..., C * r * r, H, W) for r = {r}")
    channels, height, width = input.shape[-3] // (r * r), *input.shape[-2:]
    return _rearranged(
        input, (channels, r, r, height, width), (0, 3, 1, 4, 2), (channels, height * r, width * r)
    )


@export("torch", "torch.nn.functional")
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    r = downscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-2] % r or input.shape[-1] % r:
        raise RuntimeError(f"pixel_unshuffle: {tuple(input.shape)} is not (..., C, H * r, W * r) for r = {r}")
    channels, height, width = input.shape[-3], input.shape[-2] // r, input.shape[-1] // r
    return _rearranged(
        input, (channels, height, r, width, r), (0, 2, 4, 1, 3), (channels * r * r, height, width)
    )


@export("torch", "torch.nn.functional")
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleaves `groups` groups of the channels of (N, C, ...)."""
    if input.ndim < 3 or groups < 1 or input.shape[1] % groups:
        raise RuntimeError(
            f"channel_shuffle: {tuple(input.shape)} is not (N, C, ...) with C in {groups} groups"
        )
    return (
        input.unflatten(1, (groups, input.shape[1] // groups))
        .transpose(1, 2)
        .clone(memory_format=contiguous_format)
        .flatten(1, 2)
    )
