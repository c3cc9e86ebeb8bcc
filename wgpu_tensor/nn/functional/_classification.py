"""Losses on class scores and probabilities."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..._api.export import export
from ..._core import narrowed, widened
from ..._core.mode import autocast_dtype
from ..._graph.dtypes import dtype, int64, uint8
from ..._ops.base.promotion import unsupported
from ..._ops.elementwise.checks import provided
from ..._ops.nn.linear import linear
from ..._ops.nn.rows import row_cross_entropy
from ..._tensor import Tensor
from ._activation import logsigmoid
from ._reduction import check_broadcasts_to, chosen_reduction, loss, never_double_for, reduced
from ._shared import check_class_dtype, per_channel


def _class_dim(name: str, input: Tensor, weight: Tensor | None) -> int:
    if input.ndim == 0:
        raise ValueError(f"{name}: the input needs a dim of classes")
    dim = 0 if input.ndim == 1 else 1
    if weight is not None and weight.shape != (input.shape[dim],):
        raise RuntimeError(
            f"{name}: a weight of shape {tuple(weight.shape)} does not suit {input.shape[dim]} classes"
        )
    return dim


def _check_weight_dtype(name: str, input: Tensor, weight: Tensor | None) -> None:
    if weight is not None and weight.dtype is not input.dtype and autocast_dtype(input) is None:
        raise RuntimeError(f"{name}: the weight is {weight.dtype}, but the input is {input.dtype}")


def _class_indices(name: str, input: Tensor, target: Tensor) -> Tensor:
    if input.ndim == 1 and target.numel() == 1:
        target = target.reshape(())
    expected = (input.shape[0], *input.shape[2:]) if input.ndim > 1 else ()
    if target.shape != expected:
        error = RuntimeError if target.shape[:1] == expected[:1] else ValueError
        raise error(
            f"{name}: an input of shape {tuple(input.shape)} needs a target of shape {expected}, "
            f"not {tuple(target.shape)}"
        )
    check_class_dtype(name, target, uint8)
    return target.to(int64)


def _negative_log_likelihood(log_p: Tensor, classes: Tensor) -> Tensor:
    return -log_p.gather(-1, classes.unsqueeze(-1)).squeeze(-1)


@loss
def _by_class_index(
    loss_at: Callable[[Tensor, Tensor], Tensor],
    scores: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Tensor:
    """Weights and reduces `loss_at(scores, classes)`. The classes are the last dim of `scores`."""
    ignored = target == ignore_index
    classes = target.masked_fill(ignored, 0)
    losses, shares = loss_at(scores, classes), (~ignored).to(scores.dtype)
    if weight is not None:
        weights = weight.gather(0, classes.flatten()).reshape(classes.shape)
        losses, shares = losses * weights, shares * weights
    if smoothing:
        log_p = scores.log_softmax(-1)
        losses = (1 - smoothing) * losses - smoothing * (log_p if weight is None else log_p * weight).mean(-1)
    return reduced(losses.masked_fill(ignored, 0), reduction, weights=shares)


@export("torch.nn.functional")
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of the target class, for an input of shape (C) or (N, C, ...)."""
    if not input.dtype.is_floating_point:
        raise unsupported("nll_loss", input.dtype)
    dim = _class_dim("nll_loss", input, weight)
    input, weight = narrowed(input, weight)
    _check_weight_dtype("nll_loss", input, weight)
    target = _class_indices("nll_loss", input, target)
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _by_class_index(
        _negative_log_likelihood, input.movedim(dim, -1), target, weight, ignore_index, reduction
    )


@export("torch.nn.functional")
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of `log_softmax`. The target holds class indices, or probabilities in the input's shape."""
    dim = _class_dim("cross_entropy", input, weight)
    reduction = chosen_reduction(reduction, size_average, reduce)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"cross_entropy: label_smoothing must be between 0 and 1, not {label_smoothing}")
    if not input.dtype.is_floating_point:
        raise unsupported("cross_entropy", input.dtype)
    if target.shape != input.shape:
        input, weight = narrowed(input, weight)
        if weight is not None:
            _check_weight_dtype("cross_entropy", widened(input), widened(weight))
        logits, target = input.movedim(dim, -1), _class_indices("cross_entropy", input, target)
        return _by_class_index(
            row_cross_entropy, logits, target, weight, ignore_index, reduction, label_smoothing
        )
    if not target.dtype.is_floating_point:
        raise RuntimeError(
            f"cross_entropy: a target of the input's shape holds probabilities, not {target.dtype}"
        )
    if ignore_index >= 0:
        raise RuntimeError("cross_entropy: ignore_index applies to class indices, not to probabilities")
    return _by_probabilities(input, dim, target, weight, reduction, label_smoothing)


@loss
def _by_probabilities(
    input: Tensor, dim: int, target: Tensor, weight: Tensor | None, reduction: str, label_smoothing: float
) -> Tensor:
    if label_smoothing:
        target = (1 - label_smoothing) * target + label_smoothing / input.shape[dim]
    if weight is not None:
        target = target * per_channel(weight, target)
    return reduced(-(target * input.log_softmax(dim)).sum(dim), reduction)


@dataclass
class LinearCrossEntropyOptions:
    """How PyTorch cuts `linear_cross_entropy` into chunks to save memory. None has an effect here."""

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    acc_policy: str = "auto"
    acc_dtype: dtype | None = None


@export("torch.nn.functional")
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: LinearCrossEntropyOptions | None = None,
) -> Tensor:
    """`cross_entropy` of a linear layer's output. `linear_weight` has shape (classes, ..., features).

    All the logits are stored at once, whatever `options` says.
    """
    outputs = linear_weight.shape[:-1]
    if (
        input.ndim not in (1, 2)
        or not outputs
        or input.shape[-1] != linear_weight.shape[-1]
        or (len(outputs) > 1 and input.ndim == 1)
        or (linear_bias is not None and linear_bias.shape != outputs)
    ):
        raise RuntimeError(
            f"linear_cross_entropy: an input of shape {tuple(input.shape)} does not suit a weight of shape "
            f"{tuple(linear_weight.shape)}, or the bias does not"
        )
    if ignore_index is not None and target.is_floating_point():
        raise RuntimeError(
            "linear_cross_entropy: ignore_index applies to class indices, not to probabilities"
        )
    logits = linear(
        input, linear_weight.flatten(0, -2), None if linear_bias is None else linear_bias.flatten()
    )
    return cross_entropy(
        logits.unflatten(-1, outputs),
        target,
        weight,
        ignore_index=-100 if ignore_index is None else ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )


def _check_binary_target(name: str, input: Tensor, target: Tensor) -> None:
    if target.shape != input.shape:
        raise ValueError(
            f"{name}: the target is {tuple(target.shape)}, but the input is {tuple(input.shape)}"
        )
    if not target.dtype.is_floating_point:
        raise RuntimeError(f"{name}: the target must be floating point, not {target.dtype}")


@export("torch.nn.functional")
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-t * log(p) - (1 - t) * log(1 - p)`, with each logarithm kept above -100.

    A `p` or `t` outside [0, 1] raises, on a GPU at the next read-back.
    """
    input, target = narrowed(input, target)
    return _binary_cross_entropy(input, target, weight, chosen_reduction(reduction, size_average, reduce))


@never_double_for("weight")
@loss
def _binary_cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    if input.dtype is target.dtype and not input.dtype.is_floating_point:
        raise unsupported("binary_cross_entropy", input.dtype)
    _check_binary_target("binary_cross_entropy", input, target)
    if input.dtype is not target.dtype:
        raise RuntimeError(
            f"binary_cross_entropy: the input is {input.dtype}, but the target is {target.dtype}"
        )
    check_broadcasts_to("binary_cross_entropy", input, weight=weight)
    # The slope is (p - t) / (p * (1 - p)). Where that divisor vanishes, a line stands in for the curve.
    least_divisor, fixed = 1e-12, input.detach()
    saturated = fixed * (1 - fixed) < least_divisor
    p = fixed.where(saturated, input)
    # No logarithm is taken of zero, where its rule would give a NaN that anomaly detection reports.
    is_zero, is_one = fixed == 0, fixed == 1
    log_p = p.masked_fill(is_zero, 1).log().masked_fill(is_zero, -100).clamp(min=-100)
    log_rest = (-p.masked_fill(is_one, 0)).log1p().masked_fill(is_one, -100).clamp(min=-100)
    losses = (target - 1) * log_rest - target * log_p
    losses = losses + (input - fixed) * ((fixed - target.detach()) / least_divisor).masked_fill(~saturated, 0)
    losses = provided(
        (fixed >= 0) & (fixed <= 1) & (target >= 0) & (target <= 1),
        losses,
        "binary_cross_entropy: every input and target must be in [0, 1]. For logits, use "
        "binary_cross_entropy_with_logits.",
    )
    return reduced(losses if weight is None else losses * weight, reduction)


@export("torch.nn.functional")
@never_double_for("input", "weight", "pos_weight")
@loss
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, without overflow. `pos_weight` scales the positive term."""
    _check_binary_target("binary_cross_entropy_with_logits", input, target)
    check_broadcasts_to("binary_cross_entropy_with_logits", input, weight=weight, pos_weight=pos_weight)
    log_p = logsigmoid(input)
    if pos_weight is not None:
        log_p = log_p * (1 + (pos_weight - 1) * target)
    losses = (1 - target) * input - log_p
    return reduced(losses if weight is None else losses * weight, reduction, size_average, reduce)


@export("torch.nn.functional")
@loss
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Binary cross-entropy with logits, averaged over the classes in the last dim."""
    losses = (1 - target) * input - logsigmoid(input)
    return reduced((losses if weight is None else losses * weight).mean(-1), reduction, size_average, reduce)


@export("torch.nn.functional")
@loss
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`t * (log(t) - input)`, for log-probabilities `input`. For the divergence, use "batchmean"."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    if not (input.dtype.is_floating_point and target.dtype.is_floating_point):
        raise RuntimeError(f"kl_div takes floating point tensors, not {input.dtype} and {target.dtype}")
    if log_target:
        losses = target.exp() * (target - input)
    else:
        losses = target * (target.masked_fill(target == 0, 1).log() - input)
    if reduction == "batchmean":
        return losses.sum() / (len(input) if input.ndim else 1)
    return reduced(losses, reduction)
