"""Sends a wrapped module's inputs to its device."""

from __future__ import annotations

from typing import Any

from ..._executors.registry import DeviceLike
from ..._support import pytree
from ..._tensor import Tensor


def moved_to(device: DeviceLike, value: Any) -> Any:
    """`value`, with the tensors in its tuples, lists and dicts on `device`. None leaves them be."""
    if device is None:
        return value
    return pytree.mapped(lambda leaf: leaf.to(device) if isinstance(leaf, Tensor) else leaf, value)
