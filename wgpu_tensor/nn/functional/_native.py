"""The layers' functions as `torch` itself exports them, with the arguments of PyTorch's kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..._api.export import export
from ..._core import widened
from ..._ops.nn import convolution as convolutions
from ..._ops.nn import rows as row_ops
from ..._ops.nn.linear import embedding as embedded
from ..._ops.shape.padding import pad as padded
from ..._tensor import Tensor
from . import _dropout, _normalization
from ._warping import grid_sample

_Normalized = tuple[Tensor, Tensor, Tensor]


@export()
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    """`nn.functional.pad` with a constant."""
    return padded(input, pad, "constant", value)


@export()
def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    """Any of `conv1d` to `conv_transpose3d`, by the weight's number of dims."""
    if weight.ndim not in (3, 4, 5):
        raise RuntimeError(f"convolution: the weight must have 3 to 5 dims, not shape {tuple(weight.shape)}")
    function = getattr(convolutions, f"conv{'_transpose' * transposed}{weight.ndim - 2}d")
    extra = {"output_padding": output_padding} if transposed else {}
    return function(input, weight, bias, stride, padding, dilation=dilation, groups=groups, **extra)


@export()
def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`."""
    return _dropout.dropout(input, p, train)


@export()
def embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`nn.functional.embedding`, with the weight first. -1 means that no row is padding."""
    padding = None if padding_idx < 0 else padding_idx
    return embedded(indices, weight, padding, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)


@export()
def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`nn.functional.grid_sample`, with its modes numbered."""
    if interpolation_mode not in range(3) or padding_mode not in range(3):
        raise RuntimeError(f"grid_sampler: modes are 0, 1 or 2, not {interpolation_mode} and {padding_mode}")
    mode = ("bilinear", "nearest", "bicubic")[interpolation_mode]
    return grid_sample(input, grid, mode, ("zeros", "border", "reflection")[padding_mode], align_corners)


@export()
def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool = False,
) -> Tensor:
    """`nn.functional.batch_norm`, with the parameters before the statistics."""
    return _normalization.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


@export()
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    """`nn.functional.group_norm`."""
    return _normalization.group_norm(input, num_groups, weight, bias, eps)


def _with_statistics(
    result: Tensor, rows: Tensor, dims: Sequence[int], keepdim: bool, weight: Tensor | None, eps: float
) -> _Normalized:
    values = widened(rows)
    mean = values.mean(dims, keepdim) if values.numel() else values.sum(dims, keepdim)
    scale = (values.var(dims, False, keepdim) + eps).rsqrt()
    of = result.dtype if weight is None else weight.dtype
    return result, mean.to(of), scale.to(of)


@export(out=True)
def native_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> _Normalized:
    """`batch_norm`, with each channel's mean and 1 / sqrt(variance + eps). Only training gives those."""
    result = batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps)
    if not training:
        return result, input.new_empty(0), input.new_empty(0)
    return _with_statistics(result, input.detach(), (0, *range(2, input.ndim)), False, weight, eps)


@export()
def native_group_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> _Normalized:
    """`group_norm`, with each group's mean and 1 / sqrt(variance + eps)."""
    if (N, C, HxW) != (*input.shape[:2], math.prod(input.shape[2:])):
        raise RuntimeError(f"native_group_norm: {(N, C, HxW)} does not describe {tuple(input.shape)}")
    result = group_norm(input, group, weight, bias, eps)
    return _with_statistics(result, input.reshape(N, group, C // group * HxW), (2,), False, weight, eps)


@export()
def native_layer_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> _Normalized:
    """`layer_norm`, with each row's mean and 1 / sqrt(variance + eps)."""
    result = row_ops.layer_norm(input, normalized_shape, weight, bias, eps)
    return _with_statistics(result, input.detach(), range(-len(normalized_shape), 0), True, weight, eps)
