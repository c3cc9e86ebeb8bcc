"""Norms over channels. `layer_norm` and `rms_norm` have kernels of their own, in `_ops/`."""

from __future__ import annotations

import math

from ..._api.export import export
from ..._core import narrowed, widened
from ..._core.autograd.grad_mode import no_grad
from ..._graph.dtypes import int64
from ..._ops.nn import rows as neural
from ..._ops.shape.padding import pad_with
from ..._tensor import Tensor
from ._shared import floating, per_channel, rounded_once


def _checked(name: str, input: Tensor, **vectors: Tensor | None) -> Tensor:
    if input.ndim < 2:
        raise RuntimeError(f"{name}: expected an (N, C, ...) input, got one of shape {tuple(input.shape)}")
    for key, vector in vectors.items():
        if vector is not None and vector.numel() != input.shape[1]:
            raise RuntimeError(f"{name}: {key} has {vector.numel()} elements for {input.shape[1]} channels")
    return floating(name, input)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is not None:
        x = x * per_channel(weight, x)
    return x if bias is None else x + per_channel(bias, x)


def _by_running_statistics(
    name: str,
    x: Tensor,
    running: tuple[Tensor | None, Tensor | None],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    """Folded to one scale and one shift, which fuse into a preceding convolution."""
    mean, var = running
    if mean is None or var is None:
        raise RuntimeError(
            f"{name} needs running_mean and running_var when it does not use the input's statistics"
        )
    scale = (widened(var).flatten() + eps).rsqrt() * (1 if weight is None else weight.flatten())
    return _affine(x, scale, (0 if bias is None else bias.flatten()) - mean.flatten() * scale)


def _by_own_statistics(
    name: str,
    x: Tensor,
    dims: tuple[int, ...],
    running: tuple[Tensor | None, Tensor | None],
    momentum: float | Tensor,
    eps: float,
) -> Tensor:
    count = math.prod(x.shape[dim] for dim in dims)
    if count == 1:
        raise ValueError(f"{name}: statistics need more than 1 value per channel, got shape {tuple(x.shape)}")
    if not x.numel():
        return x.clone()
    mean = x.mean(dims, keepdim=True)
    centred = x - mean
    var = (centred * centred).mean(dims, keepdim=True)
    with no_grad():
        for average, latest, correction in zip(running, (mean, var), (1, count / (count - 1)), strict=True):
            if average is not None:
                latest = latest.detach().flatten(1)
                latest = latest[0] if len(latest) == 1 else latest.mean(0)
                average.copy_(widened(average) * (1 - momentum) + latest * (correction * momentum))
    return centred * (var + eps).rsqrt()


@export("torch.nn.functional")
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardizes each channel of (N, C, ...).

    In training it uses the batch's statistics, and moves the running ones towards them by `momentum`.
    """
    if input.shape == (0,):  # PyTorch passes an empty tensor through before it looks for channels
        return input.clone()
    input, weight, bias, *_ = narrowed(input, weight, bias, running_mean, running_var)
    x = _checked(
        "batch_norm", input, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias
    )
    if eps < 0 or (eps == 0 and training):
        raise ValueError(f"batch_norm: eps must be positive, not {eps}")
    running = running_mean, running_var
    if not training:
        return _by_running_statistics("batch_norm", x, running, weight, bias, eps).to(input.dtype)
    x = _by_own_statistics("batch_norm", x, (0, *range(2, x.ndim)), running, momentum, eps)
    return _affine(x, weight, bias).to(input.dtype)


@export("torch.nn.functional")
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardizes each channel of each sample of (N, C, ...) by itself."""
    name = "instance_norm"
    input, weight, bias, *_ = narrowed(input, weight, bias, running_mean, running_var)
    x = _checked(name, input, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias)
    running = running_mean, running_var
    if not use_input_stats:
        return _by_running_statistics(name, x, running, weight, bias, eps).to(input.dtype)
    x = _by_own_statistics(name, x, tuple(range(2, x.ndim)), running, momentum, eps)
    return _affine(x, weight, bias).to(input.dtype)


@export("torch.nn.functional")
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardizes each of `num_groups` groups of channels, in each sample of (N, C, ...)."""
    input, weight, bias = narrowed(input, weight, bias)
    x = _checked("group_norm", input, weight=weight, bias=bias)
    if num_groups < 1 or x.shape[1] % num_groups:
        raise RuntimeError(f"group_norm: {x.shape[1]} channels do not divide into {num_groups} groups")
    size = math.prod(x.shape[1:]) // num_groups
    groups = neural.layer_norm(x.reshape(len(x), num_groups, size), (size,), eps=eps)
    return _affine(groups.reshape(x.shape), weight, bias).to(input.dtype)


@export("torch.nn.functional")
@rounded_once
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """`x / (k + alpha * mean(x ** 2)) ** beta`, with the mean over `size` neighbouring channels."""
    if input.ndim < 3:
        raise ValueError(f"local_response_norm: expected 3 or more dims, got shape {tuple(input.shape)}")
    if not input.numel():
        return input
    margins = [(size // 2, (size - 1) // 2)] + [(0, 0)] * (input.ndim - 2)
    squares = pad_with(input * input, margins, 0).unfold(1, size, 1)
    energy = squares.sum(-1) // size if input.dtype is int64 else squares.mean(-1)
    return input / (k + alpha * energy) ** beta
