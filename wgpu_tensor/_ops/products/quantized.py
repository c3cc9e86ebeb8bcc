"""Quantized matrix products: int8 codes, or uint8 rows of blocks (see `_graph/block_formats.py`)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._core import apply, chunks, widened
from ..._core.mode import MODE
from ..._core.rules import Rule, no_tangent
from ..._graph import dtypes
from ..._graph.attributes import Packing
from ..._graph.block_formats import BlockFormat
from ..._graph.primitives import (
    Primitive,
    row_major,
)
from ..base.promotion import autocasted, unsupported

if TYPE_CHECKING:
    from ..._tensor import Tensor


_INT8_STEP = 16  # the codes in one load
_LONGEST_INT8_ROW = 1 << 17  # so that a thread's loop stays short


def int8_product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` of two int8 matrices, exact in int32."""
    (m, k), n = left.shape, right.shape[1]
    width = k + -k % _INT8_STEP
    can_bind = max(m * width, n * width, 4 * m * n) <= left._executor.binding_bytes
    has_kernel = left._executor.has_kernel("int8_matmul", left.dtype) and 0 < k <= _LONGEST_INT8_ROW
    if has_kernel and can_bind and MODE.get().level is None:
        return apply(INT8_MATMUL, _padded_to(left, width), _padded_to(right.mT, width))
    return left.int() @ right.int()


def _padded_to(codes: Tensor, width: int) -> Tensor:
    """`codes`, padded with zeros to `width` columns, in a storage that holds nothing else."""
    if codes.shape[1] == width and codes.is_contiguous() and codes.numel() == codes._cell.node.size:
        return codes
    rows = (codes.new_empty if codes.shape[1] == width else codes.new_zeros)(len(codes), width)
    rows[:, : codes.shape[1]] = codes
    return rows


def addressable(blocks: Tensor, format: BlockFormat) -> Tensor:
    """`blocks`, or a copy if the kernels could not read its rows by words."""
    if blocks.dtype is not dtypes.uint8 or not blocks.ndim or blocks.shape[-1] % format.bytes:
        raise RuntimeError(
            f"{format.name} weights are uint8 rows of {format.bytes}-byte blocks, but got shape "
            f"{tuple(blocks.shape)} of {blocks.dtype}"
        )
    is_aligned = math.gcd(blocks._offset, *blocks.stride()[:-1]) % math.gcd(format.bytes, 4) == 0
    return blocks if is_aligned and blocks.stride(-1) == 1 else blocks.flatten().clone().view(blocks.shape)


def _rows_of(blocks: Tensor, format: BlockFormat) -> Tensor:
    blocks = addressable(blocks, format)
    return blocks.reshape(math.prod(blocks.shape[:-1]), blocks.shape[-1])


def dequantize(blocks: Tensor, format: BlockFormat) -> Tensor:
    """`(..., bytes)` to float32 `(..., weights)`."""
    weights = apply(DEQUANTIZE, _rows_of(blocks, format), attrs=format)
    return weights.view(*blocks.shape[:-1], weights.shape[-1])


def quantized_linear(input: Tensor, blocks: Tensor, format: BlockFormat) -> Tensor:
    """`input @ dequantize(blocks).T`, with the weights never expanded in memory."""
    input, blocks = autocasted(input, blocks)
    rows = _rows_of(blocks, format)
    columns = format.columns(rows.shape[1])
    if blocks.ndim != 2 or input.shape[-1:] != (columns,):
        raise RuntimeError(
            f"linear: an input of shape {tuple(input.shape)} does not fit {format.name} weights of shape "
            f"{(*blocks.shape[:-1], columns)}"
        )
    if not input.dtype.is_floating_point:
        raise unsupported("a quantized linear layer", input.dtype)
    return _product(input, rows, Packing(format, transposed=True))


def _product(left: Tensor, rows: Tensor, packing: Packing) -> Tensor:
    *batch, inner = left.shape
    if not rows.numel():
        return left @ left.new_zeros(inner, packing.result_columns(rows.shape))
    result = apply(QUANTIZED_MATMUL, left.reshape(math.prod(batch), inner), rows, attrs=packing)
    return result.view(*batch, result.shape[-1])


def _batch_product(
    size: int, operands: Sequence[Tensor], batched: Sequence[bool], packing: Packing
) -> Tensor:
    left, rows = operands
    if not batched[1]:
        return _product(left, rows, packing)
    weights = dequantize(rows, packing.format).to(left.dtype)
    return left @ (weights.mT if packing.transposed else weights)


def _quantized_matmul_in_chunks(out: Tensor, operands: Sequence[Any], packing: Packing) -> None:
    """A stored row of blocks stays whole."""

    def by_halves(left: Tensor, blocks: Tensor) -> Tensor:
        pairs = zip(left.chunk(2, 1), blocks.chunk(2), strict=True)
        first, second = (apply(QUANTIZED_MATMUL, widened(a), b, attrs=packing) for a, b in pairs)
        return first + second

    by_columns: list[chunks.Names] = [["m", "n"], ["m", None], ["n", None]]
    by_terms: list[chunks.Names] = [["m", None], ["m", chunks.ACROSS], [chunks.ACROSS, None]]
    names = by_columns if packing.transposed else by_terms
    chunks.fill(QUANTIZED_MATMUL, [out, *operands], names, packing, by_halves)


# A matrix times rows of blocks. attrs: a `Packing`.
QUANTIZED_MATMUL = Primitive(
    "quantized_matmul",
    lambda operands, packing: row_major(
        (operands[0].shape[0], packing.result_columns(operands[1].shape)), operands, packing
    ),
    vjp=[Rule(lambda g, y, attrs: _product(g, y, attrs._replace(transposed=not attrs.transposed))), None],
    jvp=lambda operands, tangents, out, packing: _product(tangents[0], operands[1], packing),
    batch=_batch_product,
    in_chunks=_quantized_matmul_in_chunks,
)
# Rows of blocks to rows of weights. attrs: their `BlockFormat`.
DEQUANTIZE = Primitive(
    "dequantize",
    lambda operands, format: row_major(
        (operands[0].shape[0], format.columns(operands[0].shape[1])), operands, format
    ),
    lambda first, last, format: dtypes.float32,
    vjp=[None],
    jvp=no_tangent,
    batch=lambda size, operands, batched, format: dequantize(operands[0], format),
    in_chunks=chunks.WHOLE_ROWS,
)
# `(m, k)` times the transpose of `(n, k)`. Each fills its storage, and 16 divides k.
INT8_MATMUL = Primitive(
    "int8_matmul",
    lambda operands, attrs: row_major((operands[0].shape[0], operands[1].shape[0]), operands),
    lambda first, last, attrs: dtypes.int32,
)
