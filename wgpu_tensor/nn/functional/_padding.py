"""`unfold` and `fold`, and the sliding windows over padded tensors that they share with the pools."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._api.export import export
from ..._core import apply
from ..._core.updates import SELECT
from ..._graph.layout import Selection, contiguous_format
from ..._ops.base.creation import arange
from ..._ops.shape.padding import pad_with
from ..._tensor import Tensor
from ._shared import Sizes, check_rank, per_dim, rounded_once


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
    # One view for all dims, since one per dim would give the gradient a large intermediate each.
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


@export("torch.nn.functional")
def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Copies the patches of a ([N,] C, H, W) image into columns: ([N,] C * kernel area, patches)."""
    check_rank("unfold", input, 3, 4)
    axes = sliding_axes("unfold", input.shape[-2:], kernel_size, stride, padding, dilation)
    return _as_columns(windows(input, axes, 0)).flatten(-3, -2).clone(memory_format=contiguous_format)


@export("torch.nn.functional")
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
