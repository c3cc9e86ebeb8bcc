"""Answers about a tensor's storage and kind, which portable PyTorch code asks for."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._tensor import Tensor


def is_signed(input: Tensor) -> bool:
    """Whether the dtype holds negative numbers."""
    return input.dtype.is_signed


def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape."""
    return input.shape == other.shape


def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(input)


def get_device(input: Tensor) -> int:
    """The GPU's index, or -1 on the CPU."""
    return (input.device.index or 0) if input.is_cuda else -1


def is_conj(input: Tensor) -> bool:
    """False: `conj` makes a copy, so no conjugate is ever pending."""
    return False


def is_neg(input: Tensor) -> bool:
    """False: no negation is ever pending."""
    return False


def is_inference(input: Tensor) -> bool:
    """False: `inference_mode` is `no_grad`, and makes ordinary tensors."""
    return False


def is_pinned(self: Tensor) -> bool:
    """False: WebGPU has no pinned memory."""
    return False
