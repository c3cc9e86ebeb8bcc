"""Operators that ask for a shape, or change one."""

from __future__ import annotations

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._registry import Like, operator


@operator("Shape")
def shape_of(data: Like, *, start: int = 0, end: int | None = None, device: torch.device) -> Tensor:
    return torch.tensor(data.shape[start:end], dtype=torch.int64, device=device)


@operator("Reshape")
def reshape(data: Tensor, shape: list[int], *, allowzero: int = 0) -> Tensor:
    return data.reshape([size if size or allowzero else data.shape[dim] for dim, size in enumerate(shape)])


@operator("Transpose")
def transpose(data: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return data.permute(list(reversed(range(data.ndim))) if perm is None else perm)


@operator("Squeeze")
def squeeze(data: Tensor, axes: list[int] | None = None) -> Tensor:
    if axes and any(data.shape[axis] != 1 for axis in axes):
        raise ValueError(f"cannot squeeze the axes {axes} of shape {tuple(data.shape)}")
    return data.squeeze(axes) if axes else data.squeeze()
