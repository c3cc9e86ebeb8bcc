"""Answers about a tensor's storage and kind, which portable PyTorch code asks for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._api.export import export

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export()
def is_signed(input: Tensor) -> bool:
    """Whether the dtype holds negative numbers."""
    return input.dtype.is_signed


@export()
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape."""
    return input.shape == other.shape


@export()
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(input)


@export()
def get_device(input: Tensor) -> int:
    """The GPU's index, or -1 on the CPU."""
    return (input.device.index or 0) if input.is_cuda else -1


@export()
def is_conj(input: Tensor) -> bool:
    """False: `conj` makes a copy, so no conjugate is ever pending."""
    return False


@export()
def is_neg(input: Tensor) -> bool:
    """False: no negation is ever pending."""
    return False


@export()
def is_inference(input: Tensor) -> bool:
    """False: `inference_mode` is `no_grad`, and makes ordinary tensors."""
    return False


def is_pinned(self: Tensor) -> bool:
    """False: WebGPU has no pinned memory."""
    return False


@export()
def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is float16, bfloat16, float32 or float64."""
    return input.dtype.is_floating_point


@export()
def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex64 or complex128."""
    return input.dtype.is_complex


@export()
def numel(input: Tensor) -> int:
    """The number of elements: the product of the sizes."""
    return input.numel()
