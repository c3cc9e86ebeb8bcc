"""The primitives that convolutions run on. They are applied only inside composites, and so have no rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._core import apply, chunks, widened
from ..._graph.attributes import Patches, Sliding
from ..._graph.layout import contiguous, expanded
from ..._graph.primitives import (
    Operands,
    Primitive,
    Signature,
    row_major,
)

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _patch_signature(operands: Operands, k_dims: int) -> Signature:
    left, right = operands
    batch = right.shape[: left.ndim - 2]
    shape = (*batch, left.shape[-2], *right.shape[len(batch) + k_dims :])
    return row_major(shape, [expanded(left, batch + left.shape[-2:]), right], k_dims)


def _padded_patch_signature(operands: Operands, patches: Patches) -> Signature:
    left, image = operands
    product = _patch_signature((left, contiguous(patches.selection.shape)), patches.k_dims)
    return product._replace(sources=[product.sources[0], image], attrs=patches)


def _depthwise_signature(operands: Operands, sliding: Sliding) -> Signature:
    return row_major((operands[0].shape[0], operands[1].shape[0], *sliding.output), operands, sliding)


def _patch_matmul_in_chunks(out: Tensor, operands: Sequence[Any], k_dims: int) -> None:
    """Splits the first summed dim longer than 1, since its halves are contiguous columns of `left`."""
    left, right = operands
    batch, columns = [*range(left.ndim - 2)], [*range(left.ndim - 1, out.ndim)]
    inner = range(len(batch), len(batch) + k_dims)
    cut = max(inner, key=lambda dim: right.shape[dim] > 1)

    def by_halves(left: Tensor, right: Tensor) -> Tensor:
        halves = right.chunk(2, cut)
        lengths = [half.shape[inner.start : inner.stop].numel() for half in halves]
        pairs = zip(left.split(lengths, -1), halves, strict=True)
        first, second = (apply(PATCH_MATMUL, widened(a), b, attrs=k_dims) for a, b in pairs)
        return first + second

    names = [
        [*batch, "m", *columns],
        [*batch, "m", chunks.ACROSS],
        [*batch, *(chunks.ACROSS if dim == cut else None for dim in inner), *columns],
    ]
    chunks.fill(PATCH_MATMUL, [out, left, right], names, k_dims, by_halves)


# `(*batch, m, k) @ (*batch, *k dims, *n dims)`, giving `(*batch, m, *n dims)`. attrs: how many k dims.
PATCH_MATMUL = Primitive("patch_matmul", _patch_signature, in_chunks=_patch_matmul_in_chunks)
# A matrix times the patches of an image, which is zero outside. attrs: `Patches`.
PADDED_PATCH_MATMUL = Primitive("padded_patch_matmul", _padded_patch_signature)
# Images, and filters (count, rows, columns), the same number for each channel. attrs: a `Sliding`.
DEPTHWISE = Primitive("depthwise", _depthwise_signature)
