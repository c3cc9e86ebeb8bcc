"""Convolutions in one to three dims."""

from __future__ import annotations

import itertools
import math
from functools import reduce
from typing import Any, Literal, Unpack

import numpy as np

import wgpu_tensor as torch
from wgpu_tensor import Tensor
from wgpu_tensor.nn import functional as F

from ..._core import widened
from ..._ops.shape.padding import pad_with
from ...nn.functional._shared import per_channel, table
from .._registry import operator
from .windows import Window, given_axes, is_same, padding_before, sliding_axes, windows


class Convolution(Window, total=False):
    group: int
    kernel_shape: list[int]


def _kernel(weight: Tensor, attributes: Convolution) -> list[int]:
    kernel = list(weight.shape[2:])
    if (attributes.get("kernel_shape") or kernel) != kernel:
        raise ValueError(f"kernel_shape is {attributes['kernel_shape']}, but the weight's is {kernel}")
    if not 1 <= len(kernel) <= 3:
        raise NotImplementedError(f"a convolution in {len(kernel)} dims is not supported")
    return kernel


def _biased(result: Tensor, bias: Tensor | None) -> Tensor:
    return result if bias is None else result + per_channel(bias, result)


@operator("Conv")
def conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Unpack[Convolution]) -> Tensor:
    axes = sliding_axes(x.shape[2:], _kernel(weight, attributes), attributes)
    _, _, strides, dilations, before, after = zip(*axes, strict=True)
    padded = pad_with(x, list(zip(before, after, strict=True)), 0)
    convolve = (F.conv1d, F.conv2d, F.conv3d)[len(axes) - 1]
    return convolve(padded, weight, bias, strides, 0, dilations, attributes.get("group", 1))


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
    **attributes: Unpack[Convolution],
) -> Tensor:
    axes = given_axes(x.shape[2:], _kernel(weight, attributes), attributes)
    _, _, strides, dilations, _, _ = zip(*axes, strict=True)
    convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[len(axes) - 1]
    whole = convolve(x, weight, None, strides, groups=attributes.get("group", 1), dilation=dilations)
    margins = []
    for at, axis in enumerate(axes, -len(axes)):
        extended = whole.shape[at] + (output_padding[at] if output_padding else 0)
        before, size = axis.before, extended - axis.before - axis.after
        if output_shape or is_same(attributes):
            size = output_shape[at] if output_shape else axis.size * axis.stride
            before = padding_before(max(extended - size, 0), attributes)
        margins.append((-before, before + size - whole.shape[at]))
    return _biased(pad_with(whole, margins, 0), bias)


def _neighbours(places: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
    """The pixels on each side of each place, and their weights, which are zero outside the image."""
    below = places.detach().floor()
    sides = (below, 1 - (places - below)), (below + 1, places - below)
    return [(at.clamp(0, size - 1).int(), share.where((at >= 0) & (at < size), 0)) for at, share in sides]


@operator("DeformConv")
def deformable_conv(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    offset_group: int = 1,
    **attributes: Unpack[Convolution],
) -> Tensor:
    axes = sliding_axes(x.shape[2:], _kernel(weight, attributes), attributes)
    rank, steps, groups = len(axes), offset.shape[2:], attributes.get("group", 1)
    area, images = math.prod(weight.shape[2:]), len(x) * offset_group
    shifts = widened(offset).reshape(images, area, rank, -1).unbind(2)
    neighbours = []
    for dim, (axis, shift) in enumerate(zip(axes, shifts, strict=True)):
        others = [each for each in range(2 * rank) if each % rank != dim]
        taps = np.broadcast_to(np.expand_dims(axis.taps().T, others), (*weight.shape[2:], *steps))
        neighbours.append(_neighbours(table(taps.reshape(area, -1), shift, shift.dtype) + shift, axis.size))
    pixels = widened(x).reshape(images, -1, *x.shape[2:]).movedim(1, -1)
    image = torch.arange(images, device=x.device).view(-1, 1, 1)
    patches: Any = 0  # (image, tap, step, channel)
    for corner in itertools.product(*neighbours):
        places, shares = zip(*corner, strict=True)
        patches = patches + pixels[(image, *places)] * reduce(torch.mul, shares).unsqueeze(-1)
    if mask is not None:
        patches = patches * mask.reshape(images, area, -1, 1)
    filters = widened(weight).reshape(groups, len(weight) // groups, -1)
    result = filters @ patches.movedim(-1, 1).reshape(len(x), groups, -1, math.prod(steps))
    return _biased(result.reshape(len(x), -1, *steps), bias).to(x.dtype)


@operator("Col2Im")
def columns_to_image(
    columns: Tensor, sizes: list[int], kernel: list[int], **window: Unpack[Window]
) -> Tensor:
    pixels, rank = math.prod(sizes), len(sizes)
    # What lands in the padding goes to one spare pixel.
    numbered = torch.arange(pixels, dtype=torch.int32, device=columns.device).view(sizes)
    places = (
        windows(numbered, sliding_axes(sizes, kernel, window), pixels).flatten(rank).flatten(0, rank - 1).t()
    )
    values = widened(columns).unflatten(1, (-1, len(places))).flatten(2)
    image = values.new_zeros(*values.shape[:2], pixels + 1)
    image = image.scatter_add(2, places.flatten().expand(values.shape), values)
    return image[..., :pixels].unflatten(2, sizes).to(columns.dtype)


@operator("CausalConvWithState")
def causal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    length, remembered = x.shape[2], (weight.shape[2] - 1) * dilation
    history = pad_with(x, [(remembered, 0)], 0) if past is None else torch.cat([past, x], 2)
    if not length:
        return x, history
    result = _biased(F.conv1d(widened(history), widened(weight), dilation=dilation, groups=len(weight)), bias)
    return (result if activation == "none" else F.silu(result)).to(x.dtype), history[..., length:]
