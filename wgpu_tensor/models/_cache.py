"""The cache of keys and values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import wgpu_tensor as torch
from wgpu_tensor import Tensor, nn

from .._executors.registry import executor_for
from ._config import Config

LayerCache: TypeAlias = tuple[Tensor, Tensor]  # keys and values, each (B, key heads, slots, D)


def empty_cache(
    config: Config, layers: Sequence[nn.Module], device: torch.device, sequences: int, slots: int
) -> list[LayerCache]:
    shape = (sequences, config.num_key_value_heads, slots, config.head_dim)
    # A GPU spends a long context's time on reading the cache. Float32 weights ask for exactness, though.
    is_exact = any(
        each.dim() == 2 and each.dtype is torch.float32 and "lora_" not in name
        for layer in layers
        for name, each in layer.self_attn.named_parameters()
    )
    may_overflow = config.is_gemma  # whose activations pass float16's range
    executor = executor_for(device)
    is_cast_folded = 4 * math.prod(shape) <= executor.binding_bytes
    halves = executor.plans_for_hardware and is_cast_folded and not (is_exact or may_overflow)
    of = torch.float16 if halves else torch.float32
    return [
        (torch.zeros(shape, dtype=of, device=device), torch.zeros(shape, dtype=of, device=device))
        for _ in layers
    ]
