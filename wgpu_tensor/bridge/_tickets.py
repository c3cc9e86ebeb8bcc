"""Keeps the tensors saved for backward on the device.

PyTorch's autograd saves a ticket instead: a placeholder of the same shape, which `redeem` maps back.
"""

from __future__ import annotations

import math
import weakref

import torch

from .._tensor import Tensor
from ._torch_internals import has_saved_tensor_hooks

_held: weakref.WeakKeyDictionary[torch.UntypedStorage, Tensor] = weakref.WeakKeyDictionary()


def are_safe() -> bool:
    """A saved-tensor hook may copy or compress what it is given, so it needs the real values."""
    return not has_saved_tensor_hooks()


def issue(tensor: Tensor, of: torch.dtype) -> torch.Tensor:
    """One element, expanded to the tensor's shape. It is NaN, so that a stray reader cannot go unnoticed."""
    element = torch.full((), math.nan if of.is_floating_point or of.is_complex else 0, dtype=of, device="cpu")
    _held[element.untyped_storage()] = tensor
    return element.expand(tuple(tensor.shape))


def redeem(ticket: torch.Tensor) -> Tensor | None:
    """The device tensor that a ticket stands for, or None for an ordinary tensor."""
    return _held.get(ticket.untyped_storage()) if ticket.layout is torch.strided else None
