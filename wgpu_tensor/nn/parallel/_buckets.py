"""Runs a collective on many tensors with few read-backs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..._ops.shape.join import cat
from ..._tensor import Tensor


def in_buckets(collective: Callable[[Tensor], Any], tensors: Iterable[Tensor], bucket_bytes: int) -> None:
    """Applies an in-place collective to flat buckets of the tensors, and copies the results back."""
    for bucket in _buckets([each.detach() for each in tensors], bucket_bytes):
        flat = cat([each.reshape(-1).to(bucket[0].device) for each in bucket])
        collective(flat)
        for tensor, piece in zip(bucket, flat.split([each.numel() for each in bucket]), strict=True):
            tensor.copy_(piece.view(tensor.shape))


def _buckets(tensors: list[Tensor], bucket_bytes: int) -> list[list[Tensor]]:
    """Only dtypes and sizes decide, since the ranks must agree wherever their tensors are."""
    buckets: list[list[Tensor]] = []
    for of in dict.fromkeys(each.dtype for each in tensors):
        room = -1
        for tensor in (each for each in tensors if each.dtype is of):
            if tensor.nbytes > room:
                buckets.append([])
                room = bucket_bytes
            buckets[-1].append(tensor)
            room -= tensor.nbytes
    return buckets
