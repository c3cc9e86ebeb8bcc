"""Operators that make a tensor from a description."""

from __future__ import annotations

import math
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._graph.dtypes import accumulator
from .._placement import as_python
from .._registry import Known, Like, Runs, TypeCode, operator
from .._types import dtype_of


@operator("ConstantOfShape")
def constant_of_shape(shape: list[int], *, value: Tensor | None = None, device: torch.device) -> Tensor:
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative size")
    value = torch.zeros((), dtype=torch.float32, device=device) if value is None else value
    return value.reshape(()).expand(shape)


@operator("Range")
def range_of(
    start: Known, limit: float, delta: float, *, stash_type: Literal[1] = 1, device: torch.device
) -> Tensor:
    if not delta:
        raise ValueError("the step is zero")
    first, of = as_python(start.reshape(())), accumulator(start.dtype)
    count = math.ceil((limit - first) / delta) if of.is_floating_point else int(-((first - limit) // delta))
    return (torch.arange(max(count, 0), dtype=of, device=device) * delta + first).to(start.dtype)


@operator("EyeLike", runs=Runs.ON_THE_DEVICE)
def eye_like(input: Like, *, dtype: TypeCode = 0, k: int = 0, device: torch.device) -> Tensor:
    rows, columns = (torch.arange(size, dtype=torch.int32, device=device) for size in input.shape)
    return (rows.unsqueeze(1) + k == columns).to(dtype_of(dtype) if dtype else input.dtype)


@operator("OneHot")
def one_hot(indices: Tensor, depth: float, values: Tensor, *, axis: int = -1) -> Tensor:
    classes, chosen = torch.arange(int(depth), device=indices.device), indices.long().unsqueeze(-1)
    is_hot = (chosen == classes) | (chosen == classes - int(depth))
    return torch.where(is_hot, values[1], values[0]).movedim(-1, axis)
