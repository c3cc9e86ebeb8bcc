"""Classification losses."""

from __future__ import annotations

from typing import Literal

from wgpu_tensor import Tensor
from wgpu_tensor.nn import functional as F

from .._registry import Fixed, operator
from .activations import log_softmax

Reduction = Literal["none", "sum", "mean"]
_NO_CLASS = -(2**31)


@operator("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    input: Tensor,
    target: Tensor,
    weight: Fixed | None = None,
    *,
    ignore_index: int = _NO_CLASS,
    reduction: Reduction = "mean",
) -> Tensor:
    return F.nll_loss(input, target.long(), weight, ignore_index=ignore_index, reduction=reduction)


@operator("SoftmaxCrossEntropyLoss")
def cross_entropy(
    scores: Tensor,
    target: Tensor,
    weight: Fixed | None = None,
    *,
    ignore_index: int = _NO_CLASS,
    reduction: Reduction = "mean",
) -> tuple[Tensor, Tensor]:
    logs = log_softmax(scores, 1)
    return negative_log_likelihood(logs, target, weight, ignore_index=ignore_index, reduction=reduction), logs
