"""Losses on real-valued predictions."""

from __future__ import annotations

import math
import warnings

from ..._api.export import export
from ..._ops.base.promotion import result_type, unsupported
from ..._ops.elementwise.checks import holds_on_cpu, provided
from ..._tensor import Tensor
from ._reduction import loss, never_double_for, reduced


def _errors(input: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    if input.shape != target.shape:
        warnings.warn(
            f"The target's shape {tuple(target.shape)} is not the input's {tuple(input.shape)}. They will be "
            "broadcast, which is seldom what is meant.",
            stacklevel=4,
        )
    if weight is not None and weight.shape != input.shape:
        raise ValueError(f"The weight's shape {tuple(weight.shape)} is not the input's {tuple(input.shape)}")
    return input - target


def _in_common_float(name: str, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    common = result_type(input, target)
    if not common.is_floating_point:
        raise unsupported(name, common)
    return input.to(common), target.to(common)


def _weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    return losses if weight is None else losses * weight


def _huber(errors: Tensor, delta: float) -> Tensor:
    sizes = errors.abs()
    return (0.5 * errors * errors).where(sizes < delta, delta * (sizes - 0.5 * delta))


@export("torch.nn.functional")
@loss
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error."""
    input, target = _in_common_float("mse_loss", input, target)
    errors = _errors(input, target, weight)
    return reduced(_weighted(errors * errors, weight), reduction, size_average, reduce, weight)


@export("torch.nn.functional")
@loss
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error."""
    return reduced(
        _weighted(_errors(input, target, weight).abs(), weight), reduction, size_average, reduce, weight
    )


@export("torch.nn.functional")
@never_double_for("target")
@loss
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared error up to `delta`, and its tangent beyond."""
    input, target = _in_common_float("huber_loss", input, target)
    if delta <= 0:
        raise RuntimeError(f"huber_loss: delta must be positive, not {delta}")
    return reduced(_weighted(_huber(_errors(input, target, weight), delta), weight), reduction)


@export("torch.nn.functional")
@loss
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, rounded off within `beta` of zero: `huber_loss / beta`."""
    input, target = _in_common_float("smooth_l1_loss", input, target)
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss: beta cannot be negative, got {beta}")
    errors = _errors(input, target)
    return reduced(_huber(errors, beta) / beta if beta else errors.abs(), reduction, size_average, reduce)


@export("torch.nn.functional")
@loss
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`rate - target * log(rate)`. With `full`, Stirling's formula adds `log(target!)`."""
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        small = target <= 1
        count = target.masked_fill(small, 1)
        losses = losses + (count * count.log() - count + 0.5 * (2 * math.pi * count).log()).masked_fill(
            small, 0
        )
    return reduced(losses, reduction, size_average, reduce)


@export("torch.nn.functional")
@loss
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """`(log(var) + (input - target) ** 2 / var) / 2`. With `full` it includes the constant term.

    A variance below `eps` counts as `eps`. A negative one raises, on a GPU at the next read-back.
    """
    if not isinstance(var, Tensor):
        if var < 0:
            raise ValueError(f"gaussian_nll_loss: var cannot be negative, got {var}")
        var = input.new_full(input.shape, var)
    if var.shape != input.shape and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    if var.ndim != input.ndim or any(
        size not in (1, own) for size, own in zip(var.shape, input.shape, strict=True)
    ):
        raise ValueError(
            f"gaussian_nll_loss: a var of shape {tuple(var.shape)} does not suit {tuple(input.shape)}"
        )
    is_valid = ~(var < 0)
    var = var.detach().clamp(min=eps) + (var - var.detach())  # a variance that is too small can still grow
    losses = 0.5 * (var.log() + (input - target) ** 2 / var)
    if is_valid._executor.is_lazy:
        losses = provided(is_valid, losses, "")
    elif not holds_on_cpu(is_valid):
        raise ValueError("gaussian_nll_loss: var cannot be negative")
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)
