"""Conversions between real numbers and integer codes."""

from __future__ import annotations

import math
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._core import widened
from ..._graph.block_formats import FORMATS
from ..._ops.base.arguments import wrap_dim
from ..._ops.products import quantized
from .._registry import Fixed, TypeCode, operator
from .._types import INT4, UINT4, UINT16, WIDENED, dtype_of

_WIDENED_RANGES = {UINT4: (0, 15), INT4: (-8, 7), UINT16: (0, 65535)}
_PackedFormat = Literal[
    "gguf:q4_0", "gguf:q4_1", "gguf:q5_0", "gguf:q5_1", "gguf:q8_0", "gguf:q2_k", "gguf:q3_k", "gguf:q4_k",
    "gguf:q5_k", "gguf:q6_k", "gguf:iq4_nl", "gguf:iq4_xs", "gguf:mxfp4",
]  # fmt: skip


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int) -> Tensor:
    """Scales or zero points for the tensor, for each slice or for each block, shaped to meet `x`."""
    if values.numel() == 1:
        return values.reshape(())
    axis = wrap_dim(axis, x.ndim)
    if not block_size:
        return values.reshape(x.shape[axis], *[1] * (x.ndim - 1 - axis))
    if values.ndim != x.ndim or values.shape[axis] != -(-x.shape[axis] // block_size):
        raise ValueError(
            f"a shape of {tuple(values.shape)} does not suit blocks of {block_size} along axis {axis} of "
            f"{tuple(x.shape)}"
        )
    return values.repeat_interleave(min(block_size, x.shape[axis]), axis).narrow(axis, 0, x.shape[axis])


def saturated(
    steps: Tensor, zero_point: Tensor | int, of: torch.dtype, limits: tuple[int, int] | None = None
) -> Tensor:
    """Rounds half to even, before the zero point is added."""
    low, high = limits or (torch.iinfo(of).min, torch.iinfo(of).max)
    return (widened(steps).round() + zero_point).clamp(low, high).to(of)


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Fixed,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Literal[0, 2, 3, 4, 5, 21, 22] = 0,
    precision: TypeCode = 0,
    saturate: int = 1,  # concerns only the 8-bit floats
) -> Tensor:
    real = dtype_of(precision) if precision else scale.dtype if scale.is_floating_point() else torch.float32
    steps = x.to(real) / _spread(scale.to(real), x, axis, block_size)
    limits = _WIDENED_RANGES.get(output_dtype)
    if zero_point is not None:
        return saturated(steps, _spread(zero_point, x, axis, block_size), zero_point.dtype, limits)
    of = WIDENED.get(output_dtype) or (dtype_of(output_dtype) if output_dtype else torch.uint8)
    return saturated(steps, 0, of, limits)


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Fixed,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: TypeCode = 0,
) -> Tensor:
    steps = x if zero_point is None else x.int() - _spread(zero_point, x, axis, block_size)
    result = steps.float() * _spread(scale, x, axis, block_size)
    return result.to(dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    seen = x if x.numel() else x.new_zeros(1)
    low, high = seen.amin().clamp(max=0), seen.amax().clamp(min=0)
    scale = torch.where(high == low, 1, (high - low) / 255)
    zero_point = saturated(-low / scale, 0, torch.uint8)
    return saturated(x / scale, zero_point, torch.uint8), scale, zero_point


@operator("DequantizePacked")
def dequantize_packed(
    x: Tensor,
    *,
    format: _PackedFormat,
    shape: list[int],
    output_dtype: TypeCode = 1,
) -> Tensor:
    layout = FORMATS[format.removeprefix("gguf:").upper()]
    blocks = x.reshape(math.prod(shape) // layout.weights, layout.bytes)
    return quantized.dequantize(blocks, layout).reshape(shape).to(dtype_of(output_dtype))
