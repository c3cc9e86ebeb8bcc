"""Reads and writes by index tensors. A negative index counts from the end."""

from __future__ import annotations

import math
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._ops.base.arguments import wrap_dim
from .._registry import Operand, operator

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _from_start(indices: Tensor, size: int) -> Tensor:
    return torch.where(indices < 0, indices + size, indices)


@operator("Gather")
def gather(data: Tensor, indices: Operand, *, axis: int = 0) -> Tensor:
    axis = wrap_dim(axis, data.ndim)
    if not isinstance(indices, Tensor):
        return data.select(axis, indices)
    picked = data[(slice(None),) * axis + (indices.reshape(indices.numel()),)]
    return picked.reshape((*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :]))


@operator("GatherElements")
def gather_elements(data: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return data.gather(axis, _from_start(indices, data.shape[axis]))


@operator("GatherND")
def gather_nd(data: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    *shape, depth = indices.shape
    if not depth:
        spaced = data[(slice(None),) * batch_dims + (None,) * (len(shape) - batch_dims)]
        return spaced.expand((*shape, *data.shape[batch_dims:]))
    batches = [
        torch.arange(size, device=data.device).view(size, *[1] * (len(shape) - dim))
        for dim, size in enumerate(shape[:batch_dims])
    ]
    # The indices keep a last dim of 1, because one with no dims would be read back.
    return data[(*batches, *indices.split(1, -1))].squeeze(len(shape))


def _scattered(data: Tensor, axis: int, indices: Tensor, updates: Tensor, reduction: Reduction) -> Tensor:
    if reduction == "none":
        return data.scatter(axis, indices, updates)
    return data.scatter_reduce(axis, indices, updates, _REDUCTIONS[reduction])


@operator("Scatter", "ScatterElements")
def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    return _scattered(data, axis, _from_start(indices, data.shape[axis]), updates, reduction)


@operator("ScatterND")
def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none") -> Tensor:
    outer, inner = data.shape[: indices.shape[-1]], math.prod(data.shape[indices.shape[-1] :])
    # Looking the rows up checks each index against its own dim.
    rows = gather_nd(
        torch.arange(math.prod(outer), dtype=torch.int32, device=data.device).view(outer), indices
    )
    updates = updates.reshape(rows.numel(), inner)
    rows = rows.reshape(rows.numel(), 1).expand(updates.shape)
    return _scattered(data.reshape(math.prod(outer), inner), 0, rows, updates, reduction).reshape(data.shape)


@operator("TensorScatter")
def update_cache(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    places = torch.arange(update.shape[axis], device=cache.device)
    places = places.view(-1, *[1] * (cache.ndim - 1 - wrap_dim(axis, cache.ndim)))
    if starts is not None:
        places = places + starts.view(-1, *[1] * (cache.ndim - 1))
    if mode == "circular":
        places = places % cache.shape[axis]
    return cache.scatter(axis, places.expand(update.shape), update)


@operator("ReverseSequence")
def reverse_sequence(
    input: Tensor, lengths: Tensor, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Tensor:
    times = torch.arange(input.shape[time_axis], device=input.device).unsqueeze(batch_axis)
    lengths = lengths.unsqueeze(time_axis)
    sources = torch.where(times < lengths, lengths - 1 - times, times)
    return input.gather(time_axis, sources[(..., *[None] * (input.ndim - 2))].expand(input.shape))


@operator("Compress")
def compress(input: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    chosen = condition.nonzero().flatten()
    return input.flatten().index_select(0, chosen) if axis is None else input.index_select(axis, chosen)


@operator("NonZero")
def nonzero(x: Tensor) -> Tensor:
    return x.nonzero().t()
