"""Operators that sample an image at given points, or choose among boxes."""

from __future__ import annotations

import itertools
import math
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor
from wgpu_tensor.nn import functional as F

from ..._core import widened
from .._registry import operator

_PICKS_PER_READ = 16


@operator("GridSample", "com.microsoft.GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: int = 0,
) -> Tensor:
    name = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    real = x if x.is_floating_point() else x.float()
    return F.grid_sample(real, grid, name, padding_mode, bool(align_corners)).to(x.dtype)


@operator("AffineGrid")
def affine_grid(theta: Tensor, size: list[int], *, align_corners: int = 0) -> Tensor:
    return F.affine_grid(theta, size, bool(align_corners))


def _bin_samples(
    start: Tensor, extent: Tensor, bins: int, size: int, sampling_ratio: int
) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
    """Along one axis: each (box, bin, sample)'s two neighbours and their weights, and whether it counts."""
    width = (extent / bins).view(-1, 1, 1)
    counts = torch.full_like(width, sampling_ratio) if sampling_ratio > 0 else width.ceil().clamp(min=0)
    # Without a ratio, the number of samples depends on the boxes, and is read back.
    most = sampling_ratio if sampling_ratio > 0 else int(counts.amax().clamp(min=1))
    bin_, sample = (torch.arange(each, dtype=width.dtype, device=width.device) for each in (bins, most))
    places = start.view(-1, 1, 1) + bin_.unsqueeze(1) * width + (sample + 0.5) * width / counts.clamp(min=1)
    is_counted = sample < counts
    is_inside = is_counted & (places >= -1) & (places <= size)
    places = places.clamp(0, size - 1)
    share = places - places.floor()
    low = places.int()
    return [(low, (1 - share) * is_inside), ((low + 1).clamp(max=size - 1), share * is_inside)], is_counted


@operator("RoiAlign", since=16)
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    if not len(rois):
        return x.new_zeros(0, x.shape[1], output_height, output_width)
    is_aligned = coordinate_transformation_mode == "half_pixel"
    starts, ends = (widened(rois) * spatial_scale - 0.5 * is_aligned).chunk(2, 1)
    extents = ends - starts if is_aligned else (ends - starts).clamp(min=1)
    rows, counted_rows = _bin_samples(starts[:, 1], extents[:, 1], output_height, x.shape[2], sampling_ratio)
    columns, counted_columns = _bin_samples(
        starts[:, 0], extents[:, 0], output_width, x.shape[3], sampling_ratio
    )

    down, across = (..., None, None), (slice(None), None, None)  # to (box, row, sample, column, sample)
    pixels, images = widened(x).movedim(1, -1), batch_indices.view(-1, 1, 1, 1, 1)
    terms = [
        pixels[images, row[down], column[across]] * (row_weight[down] * column_weight[across]).unsqueeze(-1)
        for (row, row_weight), (column, column_weight) in itertools.product(rows, columns)
    ]
    is_counted = (counted_rows[down] & counted_columns[across]).unsqueeze(-1)
    count = is_counted.sum((2, 4))
    if mode == "avg":
        result = sum(terms[1:], terms[0]).sum((2, 4)) / count.clamp(min=1)
    else:  # over the weighted neighbours, not over the interpolated samples
        result = torch.stack(terms).amax(0).where(is_counted, -math.inf).amax((2, 4)).where(count > 0, 0)
    return result.movedim(-1, 1).to(x.dtype)


@operator("RoiAlign")
def unaligned_roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    return roi_align(
        x,
        rois,
        batch_indices,
        coordinate_transformation_mode="output_half_pixel",
        mode=mode,
        output_height=output_height,
        output_width=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
    )


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: int = 0,
    iou_threshold: float = 0.0,
    score_threshold: float | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Tensor:
    """Every image and class picks its next box at once. The result's length is read back."""
    first, second = boxes.chunk(2, -1)
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    areas = (high - low).prod(-1)
    is_live = scores > (-math.inf if score_threshold is None else score_threshold)
    images = torch.arange(len(boxes), device=boxes.device).unsqueeze(1)
    numbers = torch.arange(boxes.shape[1], device=boxes.device)

    picks = [numbers.new_zeros(*scores.shape[:2], 0)]
    for iteration in range(min(most, boxes.shape[1])):
        if iteration % _PICKS_PER_READ == 0 and not is_live.any():
            break
        best = scores.where(is_live, -math.inf).argmax(-1)
        picks.append(best.where(is_live.any(-1), -1).unsqueeze(-1))
        sides = high[:, None].minimum(high[images, best, None]) - low[:, None].maximum(
            low[images, best, None]
        )
        shared = sides.clamp(min=0).prod(-1)
        overlap = shared / (areas[:, None] + areas[images, best, None] - shared)
        is_live = is_live & ~(overlap > iou_threshold) & (numbers != best.unsqueeze(-1))
    chosen = torch.cat(picks, -1)
    image, category, rank = (chosen >= 0).nonzero(as_tuple=True)
    return torch.stack([image, category, chosen[image, category, rank]], 1)
