"""Sampling an image or a volume at arbitrary points."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._api.export import export
from ..._core import widened
from ..._graph.dtypes import int64
from ..._tensor import Tensor
from ._activation import hardtanh
from ._resizing import cubic_far, cubic_near
from ._shared import floating, in_one_precision, table


@export("torch.nn.functional")
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid on which `grid_sample` applies the affine maps `theta` to images or volumes of `size`."""
    rank = len(size) - 2
    if rank not in (2, 3) or theta.shape != (size[0], rank, rank + 1) or min(size) < 1:
        raise ValueError(
            f"affine_grid: a theta of shape {tuple(theta.shape)} does not suit a size of {tuple(size)}"
        )
    axes = [(2 * np.arange(n) + 1 - n) / (max(n - 1, 1) if align_corners else n) for n in size[2:]]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size[2:])], -1)
    maps = floating("affine_grid", theta).reshape(size[0], *[1] * rank, rank, rank + 1)
    return (maps * table(points[..., None, :], maps, maps.dtype)).sum(-1).to(theta.dtype)


@export("torch.nn.functional")
@in_one_precision
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Reads (N, C, [D,] H, W) at the points (x, y[, z]) in the last dim of `grid`; -1 and 1 are the edges.

    `mode` is "bilinear", "nearest" or "bicubic", and `padding_mode` is "zeros", "border" or "reflection".
    """
    if mode not in ("bilinear", "nearest", "bicubic") or padding_mode not in (
        "zeros",
        "border",
        "reflection",
    ):
        raise ValueError(f"grid_sample has no mode {mode!r} with padding_mode {padding_mode!r}")
    rank = input.ndim - 2
    if rank not in (2, 3) or grid.ndim != input.ndim or (len(grid), grid.shape[-1]) != (len(input), rank):
        raise RuntimeError(
            f"grid_sample: a grid of shape {tuple(grid.shape)} does not suit {tuple(input.shape)}"
        )
    pixels, lengths = floating("grid_sample", input).flatten(2), input.shape[2:]
    coordinates = widened(grid).flatten(1, -2).unsqueeze(1).unbind(-1)[::-1]
    taps = [
        _taps(coordinate, length, mode, padding_mode, bool(align_corners))
        for coordinate, length in zip(coordinates, lengths, strict=True)
    ]
    result: Any = 0
    for corner in itertools.product(*taps):
        places: Any = 0
        for (index, _), length in zip(corner, lengths, strict=True):
            places = places * length + index
        values = pixels.gather(2, places.expand(-1, input.shape[1], -1))
        result = result + values * math.prod(weight for _, weight in corner)
    return result.unflatten(2, grid.shape[1:-1]).to(input.dtype)


def _taps(
    coordinate: Tensor, length: int, mode: str, padding: str, aligned: bool
) -> list[tuple[Tensor, Any]]:
    """Along one dim, the elements that each point reads, and their weights."""
    x = (coordinate + 1) / 2 * (length - 1) if aligned else ((coordinate + 1) * length - 1) / 2
    if mode != "bicubic":
        x = _padded_coordinate(x, length, padding, aligned)
    base = x.detach().round() if mode == "nearest" else x.detach().floor()
    t = x - base
    if mode == "nearest":
        taps = [(base, 1 + 0 * t)]  # the grid gets a gradient of zero, not none
    elif mode == "bilinear":
        taps = [(base, 1 - t), (base + 1, t)]
    else:
        weights = (
            cubic_far(1 + t, -0.75),
            cubic_near(t, -0.75),
            cubic_near(1 - t, -0.75),
            cubic_far(2 - t, -0.75),
        )
        taps = [
            (_padded_coordinate(base + at, length, padding, aligned), weight)
            for at, weight in enumerate(weights, -1)
        ]
    inside = [(index >= 0) & (index < length) for index, _ in taps]
    return [
        (index.where(ok, 0).to(int64), weight.where(ok, 0))
        for (index, weight), ok in zip(taps, inside, strict=True)
    ]


def _padded_coordinate(x: Tensor, length: int, padding: str, aligned: bool) -> Tensor:
    if padding == "reflection" and length > 1:
        edge, span = (0.0, length - 1) if aligned else (-0.5, length)
        phase = (x - edge).remainder(2 * span)
        x = edge + phase.where(phase < span, 2 * span - phase)
    return x if padding == "zeros" else hardtanh(x, 0, length - 1)
