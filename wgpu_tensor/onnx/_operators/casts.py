"""Changes of element type, and codes packed into bytes."""

from __future__ import annotations

import math
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._ops.shape.padding import pad_with
from .._registry import Like, TypeCode, operator
from .._types import dtype_of


# `saturate` and `round_mode` concern only the 8-bit floats, which are refused.
@operator("Cast")
def cast(input: Tensor, *, to: TypeCode, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return input.to(dtype_of(to))


@operator("fused.CastThroughDouble")
def cast_through_double(input: Tensor, *, to: TypeCode, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """A double holds every value of the other types, but for the integers past 2 ** 53."""
    return (input.double() if input.dtype is dtype_of(to) is torch.int64 else input).to(dtype_of(to))


@operator("CastLike")
def cast_like(input: Tensor, target: Like, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return input.to(target.dtype)


@operator("BitCast")
def bit_cast(input: Tensor, *, to: TypeCode) -> Tensor:
    if dtype_of(to).itemsize != input.dtype.itemsize:
        raise ValueError(f"{input.dtype} and {dtype_of(to)} differ in width")
    return (input.cpu() if dtype_of(to) is torch.float64 else input).view(dtype_of(to))


def _powers(radix: int, count: int, beside: Tensor) -> Tensor:
    return torch.tensor([radix**place for place in range(count)], dtype=torch.int64, device=beside.device)


def _digits(numbers: Tensor, radix: int, count: int) -> Tensor:
    """Replaces each number of a row with its digits, the lowest first."""
    return (numbers.unsqueeze(-1) // _powers(radix, count, numbers) % radix).flatten(-2)


def _numbers(digits: Tensor, radix: int, count: int) -> Tensor:
    """The inverse of `_digits`. A last number that is cut short gets zeros."""
    whole = pad_with(digits, [(0, -digits.shape[-1] % count)], 0)
    return (whole.unflatten(-1, (whole.shape[-1] // count, count)) * _powers(radix, count, digits)).sum(-1)


def _grouping(bits: int, radix: int, group_size: int) -> tuple[int, int, int]:
    """The radix, the codes in a group, and the bits that a group takes."""
    if bits:
        return 2**bits, 1, bits
    if radix < 2 or group_size < 1 or group_size * math.log2(radix) >= 63:
        raise ValueError(f"cannot pack groups of {group_size} codes of radix {radix}")
    return radix, group_size, (radix**group_size - 1).bit_length()


Bits = Literal[0, 1, 2, 3, 4, 5, 6, 7, 8]


@operator("Pack")
def pack(
    x: Tensor,
    *,
    axis: int = -1,
    bits: Bits = 0,
    radix: int = 0,
    group_size: int = 0,
    output_type: Literal[2] = 2,
) -> Tensor:
    radix, group_size, width = _grouping(bits, radix, group_size)
    groups = _numbers(x.movedim(axis, -1), radix, group_size)
    return _numbers(_digits(groups, 2, width), 2, 8).to(torch.uint8).movedim(-1, axis)


@operator("Unpack")
def unpack(
    x: Tensor, count: int, *, axis: int = -1, bits: Bits = 0, radix: int = 0, group_size: int = 0
) -> Tensor:
    radix, group_size, width = _grouping(bits, radix, group_size)
    groups = _numbers(_digits(x.movedim(axis, -1), 2, 8), 2, width)
    return _digits(groups, radix, group_size).narrow(-1, 0, count).to(torch.uint8).movedim(-1, axis)
