"""RoI Align, which ONNX and torchvision share: pools a grid of bins from each box of an image."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..._core import widened
from ..base.creation import arange
from ..shape.join import cat

if TYPE_CHECKING:
    from ..._tensor import Tensor

_MOST_TERMS = 1 << 24  # that one piece of the boxes gathers, which bounds the memory


def _neighbours(
    start: Tensor, width: Tensor, count: Tensor, most: int, bins: int, size: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis, by (box, bin, neighbour of a sample): its pixel, its weight, and whether it counts."""
    start, width, count = (each.view(-1, 1, 1) for each in (start, width, count))
    bin_, neighbour = (arange(each, dtype=width.dtype, device=width.device) for each in (bins, 2 * most))
    sample, is_upper = (neighbour / 2).floor(), neighbour % 2 > 0
    place = start + bin_.unsqueeze(1) * width + (sample + 0.5) * width / count.clamp(min=1)
    is_counted = sample < count
    is_inside = is_counted & (place >= -1) & (place <= size)
    place = place.where(is_inside, 0).clamp(0, size - 1)
    share = place - place.floor()
    pixel = (place.int() + is_upper).clamp(max=size - 1)
    return pixel, share.where(is_upper, 1 - share) * is_inside, is_counted


def roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    bins: tuple[int, int],
    scale: float,
    sampling_ratio: int,
    is_aligned: bool,
    takes_max: bool = False,
) -> Tensor:
    """From `x[images[k]]`, the bins of `boxes[k]`, which is (left, top, right, bottom)."""
    if not len(boxes) or not x.numel():
        return x.new_zeros(len(boxes), x.shape[1], *bins)
    starts, ends = (widened(boxes) * scale - 0.5 * is_aligned).chunk(2, 1)
    extents = ends - starts if is_aligned else (ends - starts).clamp(min=1)
    widths = cat([extents[:, :1] / bins[1], extents[:, 1:] / bins[0]], 1)
    if sampling_ratio > 0:
        counts, most = widths.new_full(widths.shape, sampling_ratio), [sampling_ratio] * 2
    else:  # the number of samples depends on the boxes, and is read back
        counts = widths.ceil().clamp(min=0)
        most = counts.amax(0).clamp(min=1).int().tolist()

    pixels = widened(x).movedim(1, -1)
    step = max(_MOST_TERMS // (4 * math.prod([*most, *bins, x.shape[1]])), 1)
    pieces = []
    for start, width, count, image in zip(
        *(each.split(step) for each in (starts, widths, counts, images)), strict=True
    ):
        rows = _neighbours(start[:, 1], width[:, 1], count[:, 1], most[1], bins[0], x.shape[2])
        columns = _neighbours(start[:, 0], width[:, 0], count[:, 0], most[0], bins[1], x.shape[3])
        # To (box, row, column, the row's neighbour, the column's neighbour).
        row, row_weight, has_row = (each[:, :, None, :, None] for each in rows)
        column, column_weight, has_column = (each[:, None, :, None] for each in columns)
        terms = pixels[image.view(-1, 1, 1, 1, 1), row, column] * (row_weight * column_weight).unsqueeze(-1)
        samples = count.prod(1).view(-1, 1, 1, 1)
        if takes_max:  # over the weighted neighbours, not over the interpolated samples
            counted = terms.where((has_row & has_column).unsqueeze(-1), -math.inf)
            pieces.append(counted.amax((3, 4)).where(samples > 0, 0))
        else:
            pieces.append(terms.sum((3, 4)) / samples.clamp(min=1))
    return cat(pieces).movedim(-1, 1).to(x.dtype).contiguous()
