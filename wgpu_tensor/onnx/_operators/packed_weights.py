"""Weights of 2, 4 or 8 bits in blocks. Those of a product move to a layout that kernels read in place."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._graph.block_formats import RUN, WIDE_4, WIDE_8, BlockFormat
from ..._ops.base.arguments import wrap_dim
from ..._ops.products.quantized import quantized_linear
from ..._ops.shape.padding import pad_with
from .._registry import Fixed, operator
from .quantization import dequantize

Bits = Literal[2, 4, 8]
# A block shorter than a run of the kernels is padded to one, and so are the inputs that meet it.
BlockSize = Literal[16, 32, 64, 128, 256, 512, 1024, 2048, 4096]


class Packing(NamedTuple):
    inputs: int
    outputs: int
    bits: int
    block_size: int

    @property
    def format(self) -> BlockFormat:
        return WIDE_8 if self.bits == 8 else WIDE_4

    @property
    def blocks(self) -> int:
        return -(-self.inputs // self.block_size)

    @property
    def runs_per_block(self) -> int:
        return -(-self.block_size // RUN)

    @property
    def shape(self) -> tuple[int, int]:
        return self.outputs, self.blocks * self.runs_per_block * self.format.bytes

    def check(self, weights: Any, scales: Any, zero_points: Any = None) -> None:
        """Takes tensors, or constants that are yet to be loaded."""
        blocks = self.outputs * self.blocks
        needed = [(weights, False, blocks * self.block_size * self.bits // 8), (scales, True, blocks)]
        if zero_points is not None:
            is_real = zero_points.dtype.is_floating_point
            needed.append(
                (zero_points, is_real, blocks if is_real else self.outputs * -(-self.blocks * self.bits // 8))
            )
        for part, is_real, count in needed:
            has_type = part.dtype.is_floating_point if is_real else part.dtype is torch.uint8
            if min(self) < 1 or not has_type or math.prod(part.shape) != count:
                raise ValueError(
                    f"a tensor of shape {tuple(part.shape)} and {part.dtype} does not suit {self}"
                )


def _fields(packed: Tensor, bits: int) -> Tensor:
    shifts = torch.arange(0, 8, bits, dtype=torch.uint8, device=packed.device)
    return ((packed.unsqueeze(-1) >> shifts) & (2**bits - 1)).flatten(-2)


def repacked(packing: Packing, weights: Tensor, scales: Tensor, zero_points: Tensor | None = None) -> Tensor:
    rows, blocks, bits = packing.outputs, packing.blocks, packing.bits
    codes = _fields(weights.reshape(rows, blocks, packing.block_size * bits // 8), bits)
    runs = pad_with(codes, [(0, -packing.block_size % RUN)], 0).unflatten(-1, (-1, RUN))
    if packing.format is WIDE_4:
        runs = runs[..., : RUN // 2] | (runs[..., RUN // 2 :] << 4)
    scales = scales.reshape(rows, blocks).float()
    if zero_points is None:
        zero_points = torch.full_like(scales, 2 ** (bits - 1))
    elif not zero_points.is_floating_point():
        zero_points = _fields(zero_points.reshape(rows, -1), bits)[:, :blocks]
    headers = torch.stack([scales, zero_points.reshape(rows, blocks).float()], -1).view(torch.uint8)
    headers = headers.unsqueeze(2).expand(-1, -1, packing.runs_per_block, -1)
    return torch.cat([headers, runs], -1).view(packing.shape)


@operator("fused.PackedMatMul")
def packed_matmul(x: Tensor, rows: Tensor, bias: Tensor | None = None, *, packing: Packing) -> Tensor:
    if x.shape[-1:] != (packing.inputs,):
        raise ValueError(f"an input of shape {tuple(x.shape)} does not suit K={packing.inputs}")
    blocks = pad_with(x, [(0, -packing.inputs % packing.block_size)], 0).unflatten(
        -1, (packing.blocks, packing.block_size)
    )
    runs = pad_with(blocks, [(0, -packing.block_size % RUN)], 0).flatten(-2)
    result = quantized_linear(runs, rows, packing.format)
    return result if bias is None else result + bias


@operator("com.microsoft.MatMulNBits")
def matmul_n_bits(
    x: Tensor,
    weights: Tensor,
    scales: Fixed,
    zero_points: Fixed | None = None,
    g_idx: None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: BlockSize,
    bits: Bits = 4,
    accuracy_level: int = 0,  # the least precision that will do
    weight_prepacked: Literal[0] = 0,
) -> Tensor:
    """For weights that may change. Constant ones are repacked once, by a rewrite."""
    packing = Packing(K, N, bits, block_size)
    packing.check(weights, scales, zero_points)
    return packed_matmul(x, repacked(packing, weights, scales, zero_points), bias, packing=packing)


@operator("com.microsoft.GatherBlockQuantized")
def gather_blocks(
    data: Tensor,
    indices: Tensor,
    scales: Fixed,
    zero_points: Tensor | None = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: BlockSize = 128,
    bits: Bits = 4,
    is_uint4: int = 0,  # set when the model loads, since those are held as uint8 too
) -> Tensor:
    """Only the chosen slices are dequantized. Unlike Gather, it gives zeros for an index out of range."""
    axis, blocked = wrap_dim(gather_axis, data.ndim), wrap_dim(quantize_axis, data.ndim)
    in_bytes, size = data.dtype is torch.uint8 and not is_uint4, data.shape[axis]
    if in_bytes and bits < 8 and axis in (blocked, data.ndim - 1):
        raise ValueError(f"cannot gather along axis {axis}, where codes of {bits} bits share bytes or scales")
    wanted = indices.flatten()
    is_inside = (wanted >= -size) & (wanted < size)
    places = wanted.where(wanted >= 0, wanted + size).where(is_inside, 0)
    groups = places // block_size if axis == blocked else places

    def chosen(codes: Tensor, at: Tensor) -> Tensor:
        slices = codes.index_select(axis, at)
        return _fields(slices, bits) if in_bytes and bits < 8 else slices

    codes, factors, zeros = chosen(data, places), scales.index_select(axis, groups), None
    if zero_points is not None:
        zeros = chosen(zero_points, groups)[..., : factors.shape[-1]]
    elif in_bytes:
        codes = codes.int() - 2 ** (bits - 1)
    values = dequantize(codes, factors, zeros, axis=blocked, block_size=1 if axis == blocked else block_size)
    values = values.where(is_inside.view(-1, *[1] * (data.ndim - 1 - axis)), 0)
    return values.reshape(*values.shape[:axis], *indices.shape, *values.shape[axis + 1 :])
