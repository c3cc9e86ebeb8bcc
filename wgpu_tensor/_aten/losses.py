"""The losses that ATen has ops for. It numbers their reductions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import wgpu_tensor as ours

from .._core import widened
from .._tensor import Tensor
from ..nn import functional as F
from .derivatives import gradient
from .table import DEVICE_ONLY, implements

_REDUCTIONS = "none", "mean", "sum"
_NONE, _MEAN = 0, 1


def _shares(target: Tensor, weight: Tensor | None, ignore_index: int) -> Tensor:
    """How much each target counts."""
    counted = target != ignore_index
    if weight is None:
        return counted.float()
    return ours.where(counted, widened(weight).take(target.long().where(counted, 0)), 0)


@implements("nll_loss_forward nll_loss2d_forward")
def _nll_loss(
    input: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int
) -> tuple[Tensor, Tensor]:
    result = F.nll_loss(input, target, weight, ignore_index=ignore_index, reduction=_REDUCTIONS[reduction])
    if reduction == _NONE and input.ndim > 1:
        return result, input.new_zeros(())
    return result, _shares(target, weight, ignore_index).sum().to(input.dtype)


@implements("nll_loss_backward nll_loss2d_backward")
def _nll_loss_backward(
    grad: Tensor,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
    total: Tensor,
) -> Tensor:
    """With no scatter, so that it fuses into the backward op of `log_softmax`."""
    dim, target = (1, target) if input.ndim > 1 else (0, target.reshape(()))
    shares = _shares(target, weight, ignore_index)
    slopes = shares * -widened(grad)
    if reduction == _MEAN:
        slopes = slopes / (total if total.dtype is shares.dtype else shares.sum())  # a half may overflow
    slopes = ours.where(target == ignore_index, 0, slopes).to(input.dtype)
    classes = ours.arange(input.shape[dim], dtype=ours.int32, device=input.device)
    is_target = classes.view(-1, *[1] * (input.ndim - dim - 1)) == target.int().unsqueeze(dim)
    return ours.where(is_target, slopes.unsqueeze(dim), 0)


def _add_loss(name: str, loss: Callable[..., Tensor]) -> None:
    """`loss` takes the op's arguments, and the backward op takes a gradient before those."""
    implements(name)(loss)
    implements(f"{name}_backward")(lambda grad, input, *args: gradient(loss, grad, input, *args))


def _of_broadcast(loss: Callable[..., Tensor], option: str | None = None) -> Callable[..., Tensor]:
    def function(input: Tensor, target: Tensor, reduction: int = _MEAN, *value: float) -> Tensor:
        options = {option: value[0]} if option and value else {}
        return loss(*ours.broadcast_tensors(input, target), reduction=_REDUCTIONS[reduction], **options)

    return function


_add_loss("mse_loss", _of_broadcast(F.mse_loss))
_add_loss("smooth_l1_loss", _of_broadcast(F.smooth_l1_loss, "beta"))
_add_loss("huber_loss", _of_broadcast(F.huber_loss, "delta"))
_add_loss("soft_margin_loss", _of_broadcast(F.soft_margin_loss))
_add_loss(
    "binary_cross_entropy",
    lambda input, target, weight=None, reduction=_MEAN: F.binary_cross_entropy(
        input, target, weight, reduction=_REDUCTIONS[reduction]
    ),
)
_add_loss(
    "multi_margin_loss",
    lambda input, target, p=1, margin=1, weight=None, reduction=_MEAN: F.multi_margin_loss(
        input, target, p, margin, weight, reduction=_REDUCTIONS[reduction]
    ),
)
implements("binary_cross_entropy_with_logits")(
    lambda input, target, weight=None, pos_weight=None, reduction=_MEAN: F.binary_cross_entropy_with_logits(
        input, target, weight, reduction=_REDUCTIONS[reduction], pos_weight=pos_weight
    )
)


def _multilabel_margin_loss(input: Tensor, target: Tensor, reduction: int) -> Tensor:
    return F.multilabel_margin_loss(input, target, reduction=_REDUCTIONS[reduction])


# The second result here, and that of `_ctc_loss`, is for a backward op, and ours do not need it.
implements("multilabel_margin_loss_forward", DEVICE_ONLY)(
    lambda input, *args: (_multilabel_margin_loss(input, *args), input.new_empty(0))
)
implements("multilabel_margin_loss_backward")(
    lambda grad, input, *args: gradient(_multilabel_margin_loss, grad, input, *args[:2])
)


@implements("_ctc_loss", DEVICE_ONLY)
def _ctc_loss(
    log_probs: Tensor, targets: Tensor, frames: Any, lengths: Any, blank: int = 0, zero_infinity: bool = False
) -> tuple[Tensor, Tensor]:
    """`ctc_loss` itself zeroes the infinite losses."""
    return F.ctc_loss(log_probs, targets, frames, lengths, blank, "none"), log_probs.new_empty(0)


@implements("_ctc_loss_backward")
def _ctc_loss_backward(
    grad: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    frames: Any,
    lengths: Any,
    losses: Tensor,
    paths: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Tensor | None:
    return gradient(F.ctc_loss, grad, log_probs, targets, frames, lengths, blank, "none", zero_infinity)
