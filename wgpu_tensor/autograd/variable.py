"""The wrapper that tensors once needed to have gradients, which older scripts still call."""

from __future__ import annotations

from typing import Any

from .._tensor import Tensor

__all__ = ["Variable"]


class _EveryTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_EveryTensor):
    """Gives a new leaf over a tensor's storage."""

    def __new__(cls, data: Tensor, requires_grad: bool = False) -> Any:
        if not isinstance(data, Tensor):
            raise TypeError(f"Variable takes a Tensor, not {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)
