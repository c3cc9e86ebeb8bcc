"""The gradients of embeddings, and bags of them. A gradient is dense, even with `sparse`."""

from __future__ import annotations

import wgpu_tensor as ours

from .._core import widened
from .._tensor import Tensor
from ..nn import functional as F
from ..nn.functional._lookup import bags_of, places_of_maxima
from .table import DEVICE_ONLY, implements

_MODES = "sum", "mean", "max"


@implements("embedding_dense_backward")
def _embedding_backward(
    grad: Tensor, indices: Tensor, count: int, padding_idx: int, by_frequency: bool
) -> Tensor:
    ids = indices.flatten()
    rows = widened(grad).reshape(len(ids), grad.shape[-1])
    if by_frequency:
        uses = rows.new_zeros(count).index_add(0, ids, rows.new_ones(len(ids)))
        rows = rows / uses.index_select(0, ids).unsqueeze(1)
    if padding_idx >= 0:
        rows = ours.where((ids == padding_idx).unsqueeze(1), 0, rows)
    return rows.new_zeros(count, rows.shape[1]).index_add(0, ids, rows).to(grad.dtype)


@implements("embedding_renorm_")
def _renorm_(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    F.embedding(indices, weight, None, max_norm, norm_type)


@implements("_embedding_bag _embedding_bag_forward_only", DEVICE_ONLY)
def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = 0,
    sparse: bool = False,
    scales: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor, ...]:
    """Also gives each index's bag, each bag's size, and the rows that its maxima come from.

    An index that is padding, or lies in no bag, gets a spare bag after the others.
    """
    result = F.embedding_bag(
        indices, weight, offsets, mode=_MODES[mode], per_sample_weights=scales,
        include_last_offset=include_last_offset, padding_idx=None if padding_idx < 0 else padding_idx,
    )  # fmt: skip
    count, bags = bags_of(indices, offsets, include_last_offset)
    bags = bags.masked_fill(indices == padding_idx, count)
    sizes = bags.new_zeros(count + 1).index_add(0, bags, bags.new_ones(len(bags)))[:count]
    winners = bags.new_zeros(result.shape if _MODES[mode] == "max" else 0)
    if _MODES[mode] == "max" and len(indices):
        winners = indices[places_of_maxima(widened(weight.index_select(0, indices)), bags, sizes[:, None])]
    return result, *(each.to(indices.dtype) for each in (bags, sizes, winners))


def _of_each_index(of_bags: Tensor, bags: Tensor) -> Tensor:
    return F.pad(widened(of_bags), (0, 0, 0, 1)).index_select(0, bags)


@implements("_embedding_bag_backward", DEVICE_ONLY)
def _embedding_bag_backward(
    grad: Tensor,
    indices: Tensor,
    offsets: Tensor,
    bags: Tensor,
    sizes: Tensor,
    winners: Tensor,
    count: int,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    scales: Tensor | None,
    padding_idx: int = -1,
) -> Tensor:
    g, sizes = widened(grad), sizes.unsqueeze(1)
    if _MODES[mode] == "max":
        g = ours.where(sizes == 0, 0, g)
        return g.new_zeros(count, g.shape[1]).scatter_add(0, winners.long(), g).to(grad.dtype)
    rows = _of_each_index(g / sizes.clamp_min(1) if _MODES[mode] == "mean" else g, bags)
    rows = rows if scales is None else rows * scales.unsqueeze(1)
    return _embedding_backward(rows, indices, count, padding_idx, by_frequency).to(grad.dtype)


@implements("_embedding_bag_per_sample_weights_backward", DEVICE_ONLY)
def _scales_backward(
    grad: Tensor,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    bags: Tensor,
    mode: int,
    padding_idx: int = -1,
) -> Tensor:
    return (_of_each_index(grad, bags) * weight.index_select(0, indices)).sum(1).to(grad.dtype)
