"""Layer, RMS, group, batch and weight norms, and their backward ops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import wgpu_tensor as ours

from .._core import widened
from .._tensor import Tensor
from ..nn import functional as F
from .derivatives import Gradients
from .table import FIRST_RESULT, implements

Sizes = Sequence[int]

implements("layer_norm")(lambda *args: F.layer_norm(*args[:5]))
implements("native_layer_norm", FIRST_RESULT)(F.layer_norm)


@implements("native_group_norm", FIRST_RESULT)
def _group_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, *args: Any) -> Tensor:
    *_, groups, eps = args
    return F.group_norm(input, groups, weight, bias, eps)


def _input_gradient(g: Tensor, unit: Tensor, scale: Tensor, dims: Sizes, centred: bool = True) -> Tensor:
    """From the gradient `g` of `unit`, which is the input standardized over `dims` by the factor `scale`."""
    across = g - unit * (g * unit).mean(dims, True)
    return (across - g.mean(dims, True) if centred else across) * scale


def _centred(x: Tensor, mean: Tensor, dims: Sizes) -> Tensor:
    """A mean that was saved in half precision is too coarse, so it is worked out again."""
    return x - (mean if mean.dtype is x.dtype else x.mean(dims, True))


@implements("native_layer_norm_backward")
def _layer_norm_backward(
    grad: Tensor,
    input: Tensor,
    shape: Sizes,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Sequence[bool],
) -> Gradients:
    dims, g = tuple(range(-len(shape), 0)), widened(grad)
    unit = _centred(widened(input), mean, dims) * scale
    found: Gradients = [None] * 3
    if wanted[0]:
        found[0] = _input_gradient(g if weight is None else g * weight, unit, scale, dims).to(input.dtype)
    if wanted[1] and weight is not None:
        found[1] = (g * unit).sum_to_size(shape).to(weight.dtype)
    if wanted[2] and bias is not None:
        found[2] = g.sum_to_size(shape).to(bias.dtype)
    return found


@implements("_fused_rms_norm")
def _rms_norm(input: Tensor, shape: Sizes, weight: Tensor | None, eps: float | None) -> tuple[Tensor, Tensor]:
    result, x = F.rms_norm(input, shape, weight, eps), widened(input)
    squares = (x * x).mean(tuple(range(-len(shape), 0)), True)
    return result, (squares + (ours.finfo(x.dtype).eps if eps is None else eps)).rsqrt()


@implements("_fused_rms_norm_backward")
def _rms_norm_backward(
    grad: Tensor, input: Tensor, shape: Sizes, scale: Tensor, weight: Tensor | None, wanted: Sequence[bool]
) -> Gradients:
    dims, g, unit = tuple(range(-len(shape), 0)), widened(grad), widened(input) * scale
    found: Gradients = [None] * 2
    if wanted[0]:
        weighted = g if weight is None else g * weight
        found[0] = _input_gradient(weighted, unit, scale, dims, centred=False).to(input.dtype)
    if wanted[1] and weight is not None:
        found[1] = (g * unit).sum_to_size(shape).to(weight.dtype)
    return found


@implements("native_group_norm_backward")
def _group_norm_backward(
    grad: Tensor, input: Tensor, mean: Tensor, scale: Tensor, weight: Tensor | None, *args: Any
) -> Gradients:
    samples, channels, area, groups, wanted = args
    shape, dims = (samples, groups, channels // groups, area), (2, 3)
    g, scale = widened(grad).reshape(shape), scale.reshape(samples, groups, 1, 1)
    unit = _centred(widened(input).reshape(shape), mean.reshape(scale.shape), dims) * scale
    found: Gradients = [None] * 3
    if wanted[0]:
        weighted = g if weight is None else g * weight.reshape(*shape[1:3], 1)
        found[0] = _input_gradient(weighted, unit, scale, dims).reshape(input.shape).to(input.dtype)
    of = (input if weight is None else weight).dtype
    if wanted[1]:
        found[1] = (g * unit).sum((0, 3)).flatten().to(of)
    if wanted[2]:
        found[2] = g.sum((0, 3)).flatten().to(of)
    return found


def _per_channel(vector: Tensor, like: Tensor) -> Tensor:
    return vector.reshape(like.shape[1], *[1] * (like.ndim - 2))


@implements("native_batch_norm _native_batch_norm_legit.default")
def _batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    of = next(each.dtype for each in (weight, running_mean, input) if each is not None)
    if not training:
        result = F.batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
        return result, input.new_empty(0, dtype=of), input.new_empty(0, dtype=of)
    if not input.numel() or not input.is_floating_point():
        raise NotImplementedError(f"of {input.numel()} elements of {input.dtype}")
    x, dims, count = widened(input), (0, *range(2, input.ndim)), input.numel() // input.shape[1]
    mean = x.mean(dims)
    centred = x - _per_channel(mean, x)
    var = (centred * centred).mean(dims)
    scale = (var + eps).rsqrt()
    _update_running(running_mean, running_var, mean, var, count, momentum)
    return _scaled(centred, scale, weight, bias).to(input.dtype), mean.to(of), scale.to(of)


def _scaled(centred: Tensor, scale: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    result = centred * _per_channel(scale if weight is None else scale * weight, centred)
    return result if bias is None else result + _per_channel(bias, centred)


def _update_running(
    running_mean: Tensor | None,
    running_var: Tensor | None,
    mean: Tensor,
    var: Tensor,
    count: Any,
    momentum: float,
) -> None:
    unbiasing = count / (count - 1) if isinstance(count, Tensor) or count > 1 else math.nan
    for average, latest, share in (running_mean, mean, momentum), (running_var, var, momentum * unbiasing):
        if average is not None:
            average.copy_(widened(average) * (1 - momentum) + latest * share)


implements("_native_batch_norm_legit.no_stats")(
    lambda input, weight, bias, *args: _batch_norm(input, weight, bias, None, None, *args)
)
implements("_native_batch_norm_legit_no_training")(
    lambda input, weight, bias, mean, var, momentum, eps: _batch_norm(
        input, weight, bias, mean, var, False, momentum, eps
    )
)


@implements("_native_batch_norm_legit_functional")
def _functional_batch_norm(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, var: Tensor, *args: Any
) -> tuple[Tensor, ...]:
    mean, var = mean.clone(), var.clone()
    return *_batch_norm(input, weight, bias, mean, var, *args), mean, var


@implements("native_batch_norm_backward")
def _batch_norm_backward(grad: Tensor, input: Tensor, weight: Tensor | None, *args: Any) -> Gradients:
    running_mean, running_var, mean, scale, training, eps, wanted = args
    g, x, dims = widened(grad), widened(input), (0, *range(2, input.ndim))
    if training:
        scale = _per_channel(widened(scale), x)
        unit = _centred(x, _per_channel(mean, x), dims) * scale
    else:
        scale = _per_channel((widened(running_var) + eps).rsqrt(), x)
        unit = (x - _per_channel(running_mean, x)) * scale
    of_weight, of_bias = (g * unit).sum(dims), g.sum(dims)
    of_input = None
    if wanted[0]:
        if training:
            count = math.prod(x.shape[dim] for dim in dims)
            g = g - (unit * _per_channel(of_weight, x) + _per_channel(of_bias, x)) / count
        of_input = (g * (scale if weight is None else scale * _per_channel(weight, x))).to(input.dtype)
    of = (input if weight is None else weight).dtype
    return [of_input, of_weight.to(of) if wanted[1] else None, of_bias.to(of) if wanted[2] else None]


# The steps of `nn.SyncBatchNorm`, between which it shares statistics with the other processes


@implements("batch_norm_stats")
def _statistics(input: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    x, dims = widened(input), (0, *range(2, input.ndim))
    return x.mean(dims), (x.var(dims, correction=0) + eps).rsqrt()


@implements("batch_norm_gather_stats_with_counts")
def _pooled_statistics(input: Tensor, means: Tensor, scales: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
    running_mean, running_var, momentum, eps, counts = args
    counts = widened(counts).reshape(-1, 1)
    count = counts.sum()
    mean = (means * counts).sum(0) / count
    squares = (scales**-2 - eps + (means - mean) ** 2) * counts
    var = squares.where(counts > 0, 0).sum(0) / count
    _update_running(running_mean, running_var, mean, var, count, momentum)
    return mean, (var + eps).rsqrt()


@implements("batch_norm_elemt")
def _normalized(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, scale: Tensor, eps: float
) -> Tensor:
    return _scaled(widened(input) - _per_channel(mean, input), scale, weight, bias).to(input.dtype)


@implements("batch_norm_backward_reduce")
def _gradient_totals(
    grad: Tensor, input: Tensor, mean: Tensor, scale: Tensor, weight: Tensor | None, *wanted: bool
) -> Gradients:
    g, dims, of = widened(grad), (0, *range(2, input.ndim)), (input if weight is None else weight).dtype
    total, moment = g.sum(dims), (g * (widened(input) - _per_channel(mean, input))).sum(dims)
    found = total, moment, (moment * scale).to(of), total.to(of)
    return [each if flag else None for each, flag in zip(found, (wanted[0], *wanted), strict=True)]


@implements("batch_norm_backward_elemt")
def _gradient_from_totals(grad: Tensor, input: Tensor, mean: Tensor, scale: Tensor, *args: Any) -> Tensor:
    weight, total, moment, counts = args
    along = (widened(input) - _per_channel(mean, input)) * _per_channel(moment * scale * scale, input)
    g = widened(grad) - (along + _per_channel(total, input)) / counts.sum()
    return _scaled(g, scale, weight, None).to(input.dtype)


@implements("_weight_norm_interface")
def _weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    v = widened(direction)
    norms = _total_besides(v * v, dim).sqrt()
    return (v * (length.reshape(norms.shape) / norms)).to(direction.dtype), norms.reshape(length.shape)


@implements("_weight_norm_interface_backward")
def _weight_norm_backward(
    grad: Tensor, direction: Tensor, length: Tensor, norms: Tensor, dim: int
) -> Gradients:
    g, v = widened(grad), widened(direction)
    products = _total_besides(g * v, dim)
    norms = norms.reshape(products.shape)
    along = products / norms
    of_direction = (g - v * (along / norms)) * (length.reshape(norms.shape) / norms)
    return [of_direction.to(direction.dtype), along.reshape(length.shape).to(length.dtype)]


def _total_besides(x: Tensor, dim: int) -> Tensor:
    return x.sum_to_size([size if at == dim % x.ndim else 1 for at, size in enumerate(x.shape)])
