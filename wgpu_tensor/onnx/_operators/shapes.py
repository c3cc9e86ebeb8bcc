"""Operators that ask for a shape, or change one."""

from __future__ import annotations

import math
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._ops.base.arguments import wrap_dim
from .._registry import Like, operator


@operator("Shape")
def shape_of(data: Like, *, start: int = 0, end: int | None = None, device: torch.device) -> Tensor:
    return torch.tensor(data.shape[start:end], dtype=torch.int64, device=device)


@operator("Size")
def size_of(data: Like, *, device: torch.device) -> Tensor:
    return torch.tensor(data.numel(), dtype=torch.int64, device=device)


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


@operator("Unsqueeze")
def unsqueeze(data: Tensor, axes: list[int]) -> Tensor:
    for axis in sorted([wrap_dim(each, data.ndim + len(axes)) for each in axes]):
        data = data.unsqueeze(axis)
    return data


@operator("Flatten")
def flatten(input: Tensor, *, axis: int = 1) -> Tensor:
    if abs(axis) > input.ndim:
        raise ValueError(f"a tensor of {input.ndim} dims has no axis {axis}")
    return input.reshape(math.prod(input.shape[:axis]), math.prod(input.shape[axis:]))


@operator("Expand")
def expand(input: Tensor, shape: list[int]) -> Tensor:
    """Unlike PyTorch's, a size of 1 in `shape` keeps the input's."""
    return input.expand(torch.broadcast_shapes(input.shape, shape))


@operator("DepthToSpace")
def depth_to_space(input: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    if mode == "DCR":
        input = input.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return torch.nn.functional.pixel_shuffle(input, blocksize)


@operator("SpaceToDepth")
def space_to_depth(input: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    deep = torch.nn.functional.pixel_unshuffle(input, blocksize)
    return deep.unflatten(1, (-1, blocksize**2)).transpose(1, 2).flatten(1, 2) if mode == "DCR" else deep
