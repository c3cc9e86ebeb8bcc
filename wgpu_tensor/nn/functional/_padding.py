"""Padding, and the sliding windows over padded tensors that pools and `unfold` are made of."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from ..._core import apply
from ..._graph.layout import Selection, contiguous_format
from ..._graph.primitives import SELECT
from ..._ops.creation import arange
from ..._ops.join import cat
from ..._tensor import Tensor
from ._shared import Sizes, check_rank, per_dim, rounded_once

Margins = Sequence[tuple[int, int]]  # (before, after) for each of the last dims, in their order


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Extends dims by `pad = (before, after, ...)`, starting with the last. Negative amounts crop.

    `mode` is "constant", "reflect", "replicate" or "circular".
    """
    amounts = [operator.index(amount) for amount in pad]
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise RuntimeError(f"pad: {tuple(amounts)} is not two amounts each for up to {input.ndim} dims")
    margins = list(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
    if mode == "constant":
        result = pad_with(input, margins, value or 0)
        return result if max(amounts, default=0) > 0 else result.clone()
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"pad: mode must be constant, reflect, replicate or circular, not {mode!r}")
    if value:
        raise RuntimeError(f"pad: mode {mode!r} takes no value")
    if not (1 <= len(margins) <= 3 and 1 <= input.ndim - len(margins) <= 2):
        raise NotImplementedError(
            f"pad: mode {mode!r} pads 1 to 3 dims that follow a channel dim and an optional batch dim, "
            f"not {len(margins)} of the dims of {tuple(input.shape)}"
        )
    for dim, (before, after) in enumerate(margins, -len(margins)):
        input = _extend(input, dim, before, after, mode)
    return input


def _cropped(input: Tensor, dim: int, before: int, after: int) -> Tensor:
    start = max(-before, 0)
    length = input.shape[dim] - start - max(-after, 0)
    if length < 0:
        raise RuntimeError(
            f"pad: ({before}, {after}) crops more than the {input.shape[dim]} elements of dim {dim}"
        )
    return input if length == input.shape[dim] else input.narrow(dim, start, length)


def pad_with(input: Tensor, margins: Margins, value: float) -> Tensor:
    """Constant padding. Where there is nothing to add, the result is a view."""
    for dim, (before, after) in enumerate(margins, -len(margins)):
        input = _cropped(input, dim, before, after)
    shape, inside = list(input.shape), []
    for dim, (before, after) in enumerate(margins, -len(margins)):
        inside.append(slice(max(before, 0), max(before, 0) + shape[dim]))
        shape[dim] = inside[-1].stop + max(after, 0)
    if shape == list(input.shape):
        return input
    result = input.new_full(shape, value)
    result[..., *inside] = input
    return result


def _extend(input: Tensor, dim: int, before: int, after: int, mode: str) -> Tensor:
    if mode == "circular":  # it wraps around what the cropping leaves
        input = _cropped(input, dim, before, after)
        before, after = max(before, 0), max(after, 0)
    size, left, right = input.shape[dim], max(before, 0), max(after, 0)
    most = {"reflect": size - 1, "circular": size}.get(mode, math.inf)
    if max(left, right) > most or not size:
        raise RuntimeError(f"pad: ({before}, {after}) is too much {mode} padding for a dim of size {size}")
    if mode == "reflect":
        head, tail = (
            input.narrow(dim, 1, left).flip(dim),
            input.narrow(dim, size - 1 - right, right).flip(dim),
        )
    elif mode == "circular":
        head, tail = input.narrow(dim, size - left, left), input.narrow(dim, 0, right)
    else:
        head, tail = _repeated(input, dim, 0, left), _repeated(input, dim, size - 1, right)
    return _cropped(cat([head, input, tail], dim), dim, before, after).contiguous()


def _repeated(input: Tensor, dim: int, index: int, count: int) -> Tensor:
    shape = list(input.shape)
    shape[dim] = count
    return input.narrow(dim, index, 1).expand(shape)


class Axis(NamedTuple):
    """How a window slides along one dim."""

    size: int
    kernel: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def reach(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def steps(self) -> int:
        room = self.size + 2 * self.padding - self.reach
        if not self.ceil_mode:
            return room // self.stride + 1
        steps = -(-room // self.stride) + 1
        starts_in_padding = (steps - 1) * self.stride >= self.size + self.padding
        return steps - starts_in_padding

    @property
    def margins(self) -> tuple[int, int]:
        end = (self.steps - 1) * self.stride + self.reach
        return self.padding, max(end - self.padding - self.size, 0)


def sliding_axes(
    name: str,
    sizes: Sequence[int],
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool = False,
) -> list[Axis]:
    given = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "dilation": dilation}
    columns = [per_dim(f"{name}: {key}", value, len(sizes)) for key, value in given.items()]
    for (key, value), column in zip(given.items(), columns, strict=True):
        if min(column) < (least := 0 if key == "padding" else 1):
            raise RuntimeError(f"{name}: {key} must be at least {least}, not {value}")
    axes = [Axis._make((*row, ceil_mode)) for row in zip(sizes, *columns, strict=True)]
    if any(axis.steps < 1 or axis.size < 1 for axis in axes):
        raise RuntimeError(
            f"{name}: an input of size {tuple(sizes)} is too small for one window with {given}"
        )
    return axes


def windows(input: Tensor, axes: Sequence[Axis], fill: float) -> Tensor:
    """Views (..., *sizes) as (..., *steps, *kernel), with `fill` outside the input."""
    padded = pad_with(input, [axis.margins for axis in axes], fill)
    first = input.ndim - len(axes)
    # One view for all dims, so that the gradient has no stage at the size of some of the windows.
    shape = (*input.shape[:first], *(axis.steps for axis in axes), *(axis.kernel for axis in axes))
    steps = [
        *((dim, 1) for dim in range(first)),
        *enumerate((axis.stride for axis in axes), first),
        *enumerate((axis.dilation for axis in axes), first),
    ]
    return apply(SELECT, padded, attrs=Selection(shape, (0,) * input.ndim, tuple((step,) for step in steps)))


def _as_columns(patches: Tensor) -> Tensor:
    """(..., rows, columns, kernel rows, kernel columns) as (..., kernel area, patch count)."""
    return patches.movedim((-2, -1), (-4, -3)).flatten(-4, -3).flatten(-2)


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Copies the patches of a ([N,] C, H, W) image into columns: ([N,] C * kernel area, patches)."""
    check_rank("unfold", input, 3, 4)
    axes = sliding_axes("unfold", input.shape[-2:], kernel_size, stride, padding, dilation)
    return _as_columns(windows(input, axes, 0)).flatten(-3, -2).clone(memory_format=contiguous_format)


@rounded_once
def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Adds columns like those of `unfold` back into an image."""
    check_rank("fold", input, 2, 3)
    sizes = per_dim("fold: output_size", output_size, 2)
    axes = sliding_axes("fold", sizes, kernel_size, stride, padding, dilation)
    pixels = math.prod(sizes)
    # What lands in the padding goes to one spare pixel.
    places = _as_columns(windows(arange(pixels, device=input.device).reshape(sizes), axes, pixels))
    area, count = places.shape
    if input.shape[-2] % area or input.shape[-1] != count:
        raise RuntimeError(
            f"fold: expected a shape that ends in (channels * {area}, {count}), got {tuple(input.shape)}"
        )
    values = input.reshape(*input.shape[:-2], input.shape[-2] // area, area * count)
    image = values.new_zeros((*values.shape[:-1], pixels + 1))
    image = image.scatter_add(-1, places.flatten().expand(values.shape), values)
    return image[..., :pixels].unflatten(-1, sizes).contiguous()
