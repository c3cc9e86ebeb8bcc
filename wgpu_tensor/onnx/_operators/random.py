"""Random operators. A node with a seed has a stream of its own; the others follow `manual_seed`."""

from __future__ import annotations

from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Generator, Tensor

from .._registry import Like, Runs, TypeCode, operator
from .._types import dtype_of


@operator("RandomNormal", "RandomNormalLike", runs=Runs.ON_THE_DEVICE)
def normal(
    like: Like | None = None,
    *,
    shape: list[int] | None = None,
    dtype: TypeCode = 0,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: Generator | None = None,
    device: torch.device,
) -> Tensor:
    return _blank(like, shape, dtype, device).normal_(mean, scale, generator=seed)


@operator("RandomUniform", "RandomUniformLike", runs=Runs.ON_THE_DEVICE)
def uniform(
    like: Like | None = None,
    *,
    shape: list[int] | None = None,
    dtype: TypeCode = 0,
    low: float = 0.0,
    high: float = 1.0,
    seed: Generator | None = None,
    device: torch.device,
) -> Tensor:
    return _blank(like, shape, dtype, device).uniform_(low, high, generator=seed)


def _blank(like: Tensor | None, shape: list[int] | None, code: int, device: torch.device) -> Tensor:
    of = dtype_of(code) if code else torch.float32 if like is None else like.dtype
    return torch.empty(shape or () if like is None else like.shape, dtype=of, device=device)


@operator("Bernoulli", runs=Runs.ON_THE_DEVICE)
def bernoulli(chances: Tensor, *, dtype: TypeCode = 0, seed: Generator | None = None) -> Tensor:
    return torch.bernoulli(chances, generator=seed).to(dtype_of(dtype) if dtype else chances.dtype)


@operator("Multinomial", runs=Runs.ON_THE_DEVICE)
def multinomial(
    logits: Tensor, *, dtype: Literal[6, 7] = 6, sample_size: int = 1, seed: Generator | None = None
) -> Tensor:
    return torch.multinomial(logits.softmax(-1), sample_size, True, generator=seed).to(dtype_of(dtype))


@operator("Dropout", runs=Runs.ON_THE_DEVICE)
def dropout(
    data: Tensor, ratio: float = 0.5, training_mode: bool = False, *, seed: Generator | None = None
) -> tuple[Tensor, Tensor]:
    if not training_mode or not ratio:
        return data, data.new_ones((), dtype=torch.bool).expand(data.shape)
    is_kept = torch.rand(data.shape, generator=seed, device=data.device) >= ratio
    return (data / (1 - ratio)).where(is_kept, 0), is_kept
