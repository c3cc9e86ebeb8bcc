"""Products of 8-bit codes, exact in int32. They run packed, or in float32 a short stretch at a time."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Unpack

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._ops.products.quantized import int8_product
from ...nn.functional._shared import per_channel
from .._registry import Fixed, operator
from .convolution import Convolution, conv
from .quantization import dynamic_quantize, saturated

# Codes less their zero points lie within 255 of 0, and float32 holds every integer up to 2 ** 24.
_EXACT_TERMS = 256


def _lined_up(values: Tensor, dims_after: int) -> Tensor:
    """Reshapes a vector of scales or zero points to broadcast over `dims_after` trailing dims."""
    if values.numel() == 1:
        return values.reshape(())
    return values.reshape(-1, *[1] * dims_after) if values.ndim == 1 else values


def _centred(codes: Tensor, zero_point: Tensor | None, dims_after: int) -> Tensor:
    return codes.float() if zero_point is None else codes.float() - _lined_up(zero_point, dims_after)


def _exact_sum(parts: Iterable[Tensor]) -> Tensor:
    return reduce(torch.add, (each.int() for each in parts))


def _signed(codes: Tensor, zero_point: Tensor | None, dims_after: int) -> tuple[Tensor, Tensor | int]:
    """The same values as int8 codes, and their zero point in int32."""
    zero = 0 if zero_point is None else _lined_up(zero_point, dims_after).int()
    return (codes, zero) if codes.dtype is torch.int8 else ((codes ^ 128).to(torch.int8), zero - 128)


def _packed_product(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    (left, left_zero), (right, right_zero) = _signed(a, a_zero, 1), _signed(b, b_zero, 0)
    products = int8_product(left.flatten(0, -2), right).view(*a.shape[:-1], b.shape[1])
    row_sums = left.sum(-1, keepdim=True, dtype=torch.int32) - len(b) * left_zero
    return products - right_zero * row_sums - left_zero * right.sum(0, dtype=torch.int32)


@operator("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    if b.ndim == 2 and a.ndim >= 2 and b._executor.has_kernel("int8_matmul", b.dtype):
        return _packed_product(a, b, a_zero, b_zero)
    lefts = _centred(a, a_zero, 1).split(_EXACT_TERMS, -1)
    rights = _centred(b, b_zero, 0).split(_EXACT_TERMS, max(b.ndim - 2, 0))
    return _exact_sum(left @ right for left, right in zip(lefts, rights, strict=True))


@operator("ConvInteger")
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    **attributes: Unpack[Convolution],
) -> Tensor:
    area = w.shape[2:].numel()
    channels = max(_EXACT_TERMS // area, 1)
    images = _centred(x, x_zero, 0).unflatten(1, (attributes.get("group", 1), w.shape[1])).split(channels, 2)
    filters = _centred(w, w_zero, w.ndim - 1).split(channels, 1)
    return _exact_sum(
        conv(image.flatten(1, 2), part, **attributes)
        for image, whole in zip(images, filters, strict=True)
        for part in _few_taps_each(whole, area)
    )


def _few_taps_each(filters: Tensor, area: int) -> list[Tensor]:
    if area <= _EXACT_TERMS:
        return [filters]
    stretch = torch.arange(area, device=filters.device).view(filters.shape[2:]) // _EXACT_TERMS
    return [filters.where(stretch == at, 0) for at in range(-(-area // _EXACT_TERMS))]


@operator("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Fixed,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Fixed,
    b_zero: Tensor,
    y_scale: Fixed,
    y_zero: Tensor,
) -> Tensor:
    factor = _lined_up(a_scale, 1).float() * _lined_up(b_scale, 0).float() / _lined_up(y_scale, 1).float()
    return saturated(matmul_integer(a, b, a_zero, b_zero) * factor, _lined_up(y_zero, 1), y_zero.dtype)


@operator("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Fixed,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Fixed,
    w_zero: Tensor,
    y_scale: Fixed,
    y_zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Unpack[Convolution],
) -> Tensor:
    sums = conv_integer(x, w, x_zero, w_zero, **attributes)
    if bias is not None:
        sums = sums + per_channel(bias, sums)
    return saturated(sums * per_channel(x_scale * w_scale / y_scale, sums), y_zero, y_zero.dtype)


@operator("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Fixed,
    b_scale: Fixed,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    result = matmul_integer(a, b, a_zero, b_zero).float() * (_lined_up(a_scale, 1).float() * b_scale)
    return (result if bias is None else result + bias).to(b_scale.dtype)


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Tensor, b: Tensor, b_scale: Fixed, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    codes, a_scale, a_zero = dynamic_quantize(a)
    return matmul_integer_to_float(codes, b, a_scale, b_scale, a_zero, b_zero, bias)
