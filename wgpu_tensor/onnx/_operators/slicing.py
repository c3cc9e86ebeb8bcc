"""Operators that cut, join and pad tensors."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._ops.base.arguments import wrap_dim
from ..._ops.shape.padding import pad_with
from ...nn.functional._shared import table
from .._registry import Operand, operator


@operator("Concat")
def concat(*inputs: Tensor, axis: int) -> Tensor:
    return torch.cat(inputs, axis)


@operator("Split")
def split_up(
    input: Tensor, split: list[int] | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> tuple[Tensor, ...]:
    if not split:
        size, count = input.shape[axis], num_outputs or outputs
        piece = -(-size // count)
        split = [max(min(piece, size - at * piece), 0) for at in range(count)]
    if len(split) != outputs:
        raise ValueError(f"{len(split)} pieces cannot fill {outputs} outputs")
    return tuple(input.split(split, axis))


def _sliced(data: Tensor, axis: int, start: int, end: int, step: int) -> Tensor:
    size = data.shape[axis]
    start, end = (each + size if each < 0 else each for each in (start, end))
    if step > 0:
        kept = range(max(start, 0), min(end, size), step)
    else:
        kept = range(min(max(start, 0), size - 1), max(end, -1), step)[::-1]
    bounds = slice(kept[0], kept[-1] + 1, min(abs(step), size)) if kept else slice(0)
    part = data[(slice(None),) * axis + (bounds,)]
    return part if step > 0 else part.flip(axis)


@operator("Slice")
def slice_of(
    data: Tensor,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Tensor:
    for axis, *bounds in zip(
        axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
    ):
        data = _sliced(data, wrap_dim(axis, data.ndim), *bounds)
    return data


@operator("Tile")
def tile(input: Tensor, repeats: list[int]) -> Tensor:
    return input.repeat(repeats)


@operator("Trilu")
def triangle(input: Tensor, k: int = 0, *, upper: int = 1) -> Tensor:
    return input.triu(k) if upper else input.tril(k)


def _padded_with(data: Tensor, margins: list[tuple[int, int]], value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        return pad_with(data, margins, value)
    padded = pad_with(data, margins, 0)
    if not value.numel():
        return padded
    is_inside = pad_with(data.new_ones(data.shape, dtype=torch.bool), margins, False)
    return padded.where(is_inside, value.reshape(()))


@operator("Pad")
def pad(
    data: Tensor,
    pads: list[int],
    value: Operand = 0,
    axes: list[int] | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    """Negative amounts crop. What is mirrored or repeated is what the cropping leaves."""
    margins, count = [(0, 0)] * data.ndim, len(pads) // 2
    for axis, before, after in zip(
        range(data.ndim) if axes is None else axes, pads[:count], pads[count:], strict=True
    ):
        margins[axis] = before, after
    added = [(max(before, 0), max(after, 0)) for before, after in margins]
    cropped = [(min(before, 0), min(after, 0)) for before, after in margins]
    if mode == "constant":
        return pad_with(_padded_with(data, added, value), cropped, 0)
    data = pad_with(data, cropped, 0)
    for axis, margin in enumerate(added):
        if any(margin):
            sources = np.pad(np.arange(data.shape[axis]), margin, mode)
            data = data.index_select(axis, table(sources, data, torch.int32))
    return data


@operator("CenterCropPad")
def center_crop_pad(input: Tensor, shape: list[int], *, axes: list[int] | None = None) -> Tensor:
    margins = [(0, 0)] * input.ndim
    for axis, size in zip(axes or range(input.ndim), shape, strict=True):
        growth = size - input.shape[axis]
        margins[axis] = int(growth / 2), growth - int(growth / 2)
    return pad_with(input, margins, 0)
