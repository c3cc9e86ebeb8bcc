"""Resize. It goes one axis at a time, through tables that depend on the sizes alone."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._core import widened
from ..._graph.host import Array
from ..._ops.base.arguments import wrap_dim
from ...nn.functional._resizing import cubic_far, cubic_near
from ...nn.functional._shared import table, weighted_taps
from .._registry import operator

Coordinates = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_crop_and_resize", "tf_half_pixel_for_nn",
]  # fmt: skip
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy = Literal["stretch", "not_larger", "not_smaller"]


class _Change(NamedTuple):
    size: int
    new_size: int
    scale: float
    start: float = 0.0  # of the region of interest, as fractions
    end: float = 1.0


def _changes(
    old: list[int], scales: list[float] | None, sizes: list[int] | None, policy: Policy
) -> list[_Change]:
    if bool(scales) == bool(sizes) or len(scales or sizes or ()) != len(old):
        raise ValueError(
            f"{len(old)} axes need that many scales or that many sizes, not {scales} and {sizes}"
        )
    if scales:
        return [_Change(n, int(np.float32(n * scale)), scale) for n, scale in zip(old, scales, strict=True)]
    changes = [_Change(n, new, new / (n or 1)) for n, new in zip(old, sizes or (), strict=True)]
    if policy == "stretch":
        return changes
    scale = (min if policy == "not_larger" else max)(each.scale for each in changes)
    return [_Change(n, math.floor(n * scale + 0.5), scale) for n in old]


def _positions(change: _Change, coordinates: Coordinates) -> Array:
    """Where in the input each output lies."""
    size, count, scale, start, end = change
    places = np.arange(count, dtype=np.float64)
    if coordinates in ("align_corners", "tf_crop_and_resize"):
        if coordinates == "align_corners":
            return places * (size - 1) / (count - 1) if count > 1 else places
        return (size - 1) * (start + (end - start) * (places / (count - 1) if count > 1 else places + 0.5))
    if coordinates == "pytorch_half_pixel" and count == 1:
        return places
    # In float32, as the scale is. That decides the nearest element in a tie.
    centres = places if coordinates == "asymmetric" else places + 0.5
    quotients = centres.astype(np.float32) / np.float32(scale)
    if coordinates in ("asymmetric", "tf_half_pixel_for_nn"):
        return quotients
    return quotients - 0.5 + ((size - count / scale) / 2 if coordinates == "half_pixel_symmetric" else 0)


def _nearest(x: Tensor, dim: int, positions: Array, rounding: Rounding) -> Tensor:
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
    rounded = (np.ceil if rounding in ("round_prefer_floor", "ceil") else np.floor)(positions + shift)
    taps, size = rounded.clip(0, x.shape[dim] - 1), x.shape[dim]
    if np.array_equal(taps, np.arange(size).repeat(len(taps) // size)):  # a broadcast, which needs no table
        return x.repeat_interleave(len(taps) // size, dim)
    return x.index_select(dim, table(taps, x, torch.int32))


def _filtered(
    x: Tensor, dim: int, positions: Array, stretch: float, cubic_a: float | None, exclude_outside: int
) -> Tensor:
    radius = math.ceil(stretch * (1 if cubic_a is None else 2))
    taps = np.floor(positions).astype(np.int64)[:, None] + np.arange(1 - radius, 1 + radius)
    distance = abs(taps - positions[:, None]) / stretch
    if cubic_a is None:
        weights = np.maximum(1 - distance, 0)
    else:
        weights = np.select(
            [distance < 1, distance < 2], [cubic_near(distance, cubic_a), cubic_far(distance, cubic_a)]
        )
    inside = taps.clip(0, x.shape[dim] - 1)
    if exclude_outside:
        weights = weights * (taps == inside)
    totals = weights.sum(1, keepdims=True)
    real = widened(x) if x.is_floating_point() else x.float()
    return weighted_taps(real, dim, inside, weights / np.where(totals, totals, 1))


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: list[float] | None = None,
    scales: list[float] | None = None,
    sizes: list[int] | None = None,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    coordinate_transformation_mode: Coordinates = "half_pixel",
    nearest_mode: Rounding = "round_prefer_floor",
    keep_aspect_ratio_policy: Policy = "stretch",
    axes: list[int] | None = None,
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Tensor:
    dims = [wrap_dim(axis, x.ndim) - x.ndim for axis in axes or range(x.ndim)]
    changes = _changes([x.shape[dim] for dim in dims], scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    if crops and roi:
        regions = zip(changes, roi[: len(dims)], roi[len(dims) :], strict=True)
        changes = [each._replace(start=start, end=end) for each, start, end in regions]
    result, is_outside = x, np.zeros((), bool)
    for dim, change in zip(dims, changes, strict=True):
        if change == (change.size, change.size, 1, 0, 1) or not change.size:
            continue
        positions = _positions(change, coordinate_transformation_mode)
        if mode == "nearest" or not change.new_size:
            result = _nearest(result, dim, positions, nearest_mode)
        else:
            stretch = max(1 / change.scale, 1) if antialias else 1
            result = _filtered(
                result, dim, positions, stretch, cubic_coeff_a if mode == "cubic" else None, exclude_outside
            )
        if crops:
            is_outside = is_outside | ((positions < 0) | (positions > change.size - 1)).reshape(
                -1, *[1] * (-dim - 1)
            )
    if is_outside.any():
        result = result.masked_fill(table(is_outside, x, torch.bool), extrapolation_value)
    if result.is_floating_point() and not x.is_floating_point():
        result = result.round().clamp(torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max)
    return result.to(x.dtype)


@operator("Resize", "Upsample")
def resize_by_scales(
    x: Tensor, scales: list[float], *, mode: Literal["nearest", "linear"] = "nearest"
) -> Tensor:
    """Before opset 11, the nearest element was the one below when growing, and above when shrinking."""
    if len(scales) != x.ndim:
        raise ValueError(f"a tensor of {x.ndim} dims cannot take the scales {scales}")
    for axis, scale in enumerate(scales):
        rounding: Rounding = "ceil" if scale < 1 else "floor"
        x = resize(
            x,
            scales=[scale],
            axes=[axis],
            mode=mode,
            coordinate_transformation_mode="asymmetric",
            nearest_mode=rounding,
        )
    return x
