"""The flags for CUDA's matrix products and attention. None has an effect."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace

# fmt: off
__all__ = [
    "enable_cudnn_sdp", "enable_flash_sdp", "enable_math_sdp", "enable_mem_efficient_sdp", "is_built",
    "matmul", "sdp_kernel",
]
# fmt: on

matmul = SimpleNamespace(
    allow_tf32=False,
    allow_fp16_accumulation=False,
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
    fp32_precision="none",
)


def is_built() -> bool:
    """True, since "cuda" is another spelling of "webgpu"."""
    return True


def sdp_kernel(
    enable_flash: bool = True,
    enable_math: bool = True,
    enable_mem_efficient: bool = True,
    enable_cudnn: bool = True,
) -> AbstractContextManager[None]:
    """The `with` form of `enable_flash_sdp` and its kin."""
    return nullcontext()


def enable_flash_sdp(enabled: bool) -> None:
    """Has no effect: the shapes and the adapter decide which attention kernel runs."""


enable_mem_efficient_sdp = enable_math_sdp = enable_cudnn_sdp = enable_flash_sdp
