"""Normalizations. Half types are worked out in float32."""

from __future__ import annotations

from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor
from wgpu_tensor.nn import functional as F

from ..._core import widened
from ..._ops.base.arguments import wrap_dim
from ..._ops.shape.padding import pad_with
from ...nn.functional._shared import per_channel
from .._registry import NOT_COMPUTED, Fixed, operator

Stash = Literal[1]  # the type of the statistics: float32


def _affine(unit: Tensor, scale: Tensor, bias: Tensor | None, of: torch.dtype) -> Tensor:
    return (unit * scale if bias is None else unit * scale + bias).to(of)


def _dims_from(axis: int, x: Tensor) -> list[int]:
    return list(range(wrap_dim(axis, x.ndim), x.ndim))


@operator("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Stash = 1,
    outputs: int,
) -> tuple[Tensor, ...]:
    wide = widened(x)
    result = _affine(F.layer_norm(wide, x.shape[axis:], eps=epsilon), scale, bias, x.dtype)
    if outputs == 1:
        return (result,)
    variance, mean = torch.var_mean(wide, _dims_from(axis, x), correction=0, keepdim=True)
    return result, mean.float(), (variance + epsilon).rsqrt().float()


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Stash = 1, outputs: int
) -> tuple[Tensor, ...]:
    wide = widened(x)
    result = _affine(F.rms_norm(wide, x.shape[axis:], eps=epsilon), scale, None, scale.dtype)
    if outputs == 1:
        return (result,)
    return result, (wide.square().mean(_dims_from(axis, x), keepdim=True) + epsilon).rsqrt().float()


def _with_skip(x: Tensor, skip: Tensor, bias: Tensor | None) -> Tensor:
    return (x if bias is None else x + bias) + skip


@operator("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[object, ...]:
    total = _with_skip(x, skip, bias)
    return *layer_norm(total, gamma, beta, epsilon=epsilon, outputs=1), NOT_COMPUTED, NOT_COMPUTED, total


@operator("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[object, ...]:
    total = _with_skip(x, skip, bias)
    return *rms_norm(total, gamma, epsilon=epsilon, outputs=1), NOT_COMPUTED, NOT_COMPUTED, total


def _standardized_by(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    factor = scale * (widened(variance) + epsilon).rsqrt()
    return _affine(widened(x) - per_channel(mean, x), per_channel(factor, x), per_channel(bias, x), x.dtype)


@operator("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Fixed,
    variance: Fixed,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    if not training_mode:
        return (_standardized_by(x, scale, bias, mean, variance, epsilon),)
    own_variance, own_mean = torch.var_mean(widened(x), [0, *range(2, x.ndim)], correction=0)
    return (
        _standardized_by(x, scale, bias, own_mean, own_variance, epsilon),
        (mean * momentum + own_mean * (1 - momentum)).to(mean.dtype),
        (variance * momentum + own_variance * (1 - momentum)).to(mean.dtype),
    )


@operator("GroupNormalization", since=21)
def group_norm(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: Stash = 1
) -> Tensor:
    return F.group_norm(x, num_groups, scale, bias, epsilon)


@operator("GroupNormalization")
def group_norm_with_weights_by_group(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5
) -> Tensor:
    scale, bias = (each.repeat_interleave(x.shape[1] // num_groups) for each in (scale, bias))
    return F.group_norm(x, num_groups, scale, bias, epsilon)


@operator("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    unit = F.layer_norm(widened(x), x.shape[2:], eps=epsilon)
    return _affine(unit, per_channel(scale, x), per_channel(bias, x), x.dtype)


@operator("LpNormalization")
def lp_normalize(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    length = widened(x).norm(p, axis, keepdim=True)
    return (x / length.where(length != 0, 1)).to(x.dtype)


@operator("MeanVarianceNormalization")
def mean_variance_normalize(x: Tensor, *, axes: list[int] | None = None, epsilon: float = 1e-9) -> Tensor:
    dims = [0, 2, 3] if axes is None else axes or list(range(x.ndim))
    deviation, mean = torch.std_mean(widened(x), dims, correction=0, keepdim=True)
    return ((x - mean) / (deviation + epsilon)).to(x.dtype)


@operator("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    """A window of even size reaches further up the channels, where PyTorch's reaches further down."""
    margins = [((size - 1) // 2, size // 2)] + [(0, 0)] * (x.ndim - 2)
    energy = pad_with(widened(x).square(), margins, 0).unfold(1, size, 1).mean(-1)
    return (x / (bias + alpha * energy) ** beta).to(x.dtype)
