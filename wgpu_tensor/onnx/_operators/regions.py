"""Operators that sample an image at given points, or choose among boxes."""

from __future__ import annotations

import math
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor
from wgpu_tensor.nn import functional as F

from ..._ops.nn import regions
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
    is_aligned, bins = coordinate_transformation_mode == "half_pixel", (output_height, output_width)
    return regions.roi_align(
        x, rois, batch_indices, bins, spatial_scale, sampling_ratio, is_aligned, mode == "max"
    )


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
