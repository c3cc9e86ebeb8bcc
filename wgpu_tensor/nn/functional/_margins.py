"""Losses that ask for a margin between scores or distances."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..._api.export import export
from ..._core.autograd.tape import is_tracked
from ..._graph.dtypes import int32
from ..._ops.base.creation import arange
from ..._ops.base.pieces import reduced_in_pieces
from ..._ops.elementwise.checks import provided
from ..._tensor import Tensor
from ._activation import logsigmoid
from ._reduction import check_broadcasts_to, chosen_reduction, loss, never_double_for, reduced
from ._shared import check_class_dtype, check_rank, floating, in_one_precision
from ._vectors import pairwise_distance


@export("torch.nn.functional")
@never_double_for("target")
@loss
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 or -1."""
    check_broadcasts_to("soft_margin_loss", input, target=target)
    return reduced(-logsigmoid(input * target), reduction, size_average, reduce)


@export("torch.nn.functional")
@never_double_for("target")
@loss
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`x` where the target is 1, and `max(0, margin - x)` where it is -1."""
    losses = input.where(target != -1, 0) + (margin - input).clamp(min=0).where(target != 1, 0)
    return reduced(losses, reduction, size_average, reduce)


def _check_same_rank(name: str, *tensors: Tensor) -> None:
    if len({tensor.ndim for tensor in tensors}) > 1:
        raise RuntimeError(f"{name}: the shapes {[tuple(each.shape) for each in tensors]} differ in rank")


@export("torch.nn.functional")
@loss
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`."""
    _check_same_rank("margin_ranking_loss", input1, input2, target)
    return reduced((margin - target * (input1 - input2)).clamp(min=0), reduction, size_average, reduce)


@export("torch.nn.functional")
@never_double_for("target")
@loss
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cos` where the target is 1, and `max(0, cos - margin)` where it is -1."""
    check_rank("cosine_embedding_loss: target", target, 0, 1)
    for each in (input1, input2):
        check_rank("cosine_embedding_loss", each, target.ndim + 1)
    squares1, squares2 = ((each * each).sum(-1) + 1e-12 for each in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (squares1 * squares2).sqrt()
    losses = (1 - cosine).where(target == 1, 0) + (cosine - margin).clamp(min=0).where(target == -1, 0)
    return reduced(losses, reduction, size_average, reduce)


def _within(name: str, target: Tensor, lowest: int, classes: int) -> Tensor:
    complaint = f"{name}: every target must be in [{lowest}, {classes})"
    return provided((target >= lowest) & (target < classes), target, complaint)


@export("torch.nn.functional")
@in_one_precision
@loss
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - x[target] + x[i]) ** p`, summed over the other classes and divided by their total."""
    if p not in (1, 2):
        raise ValueError(f"multi_margin_loss: p must be 1 or 2, not {p}")
    check_rank("multi_margin_loss", input, 0, 1, 2)
    input = floating("multi_margin_loss", input)
    check_class_dtype("multi_margin_loss", target)
    scores = input if input.ndim == 2 else input.reshape(1, -1)
    samples, classes = scores.shape
    if target.ndim > 1 or target.numel() != samples:
        raise RuntimeError(f"multi_margin_loss: expected {samples} targets, got shape {tuple(target.shape)}")
    if weight is not None and weight.numel() != classes:
        raise RuntimeError(f"multi_margin_loss: expected {classes} weights, got shape {tuple(weight.shape)}")
    chosen = _within("multi_margin_loss", target.reshape(samples, 1), 0, classes)
    hinges = (margin - scores.gather(1, chosen) + scores).relu() ** p
    losses = hinges.masked_fill(arange(classes, device=scores.device) == chosen, 0).mean(1)
    if weight is not None:
        losses = losses * weight.flatten().gather(0, chosen.flatten())
    return reduced(losses.reshape(target.shape), reduction, size_average, reduce)


@export("torch.nn.functional")
@loss
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """A hinge between each labelled class and each other one. A row of `target` ends at its first -1."""
    check_rank("multilabel_margin_loss", input, 0, 1, 2)
    if input.ndim == 0:
        input, target = input.reshape(1), target.reshape(-1)
    if not input.shape[-1]:
        raise RuntimeError(f"multilabel_margin_loss: an input of shape {tuple(input.shape)} has no classes")
    if target.shape != input.shape:
        raise RuntimeError(
            f"multilabel_margin_loss: the target {tuple(target.shape)} must match {tuple(input.shape)}"
        )
    classes = input.shape[-1]
    x = floating("multilabel_margin_loss", input)
    check_class_dtype("multilabel_margin_loss", target)
    target = _within("multilabel_margin_loss", target, -1, classes)
    listed = (target < 0).cumsum(-1) == 0
    labels = target.masked_fill(~listed, 0)
    labelled = input.new_zeros(input.shape, dtype=int32).scatter_add(-1, labels, listed.int()) > 0
    scores = x.gather(-1, labels)
    sides = (
        scores.detach().unsqueeze(-1),
        x.detach().unsqueeze(-2),
        listed.unsqueeze(-1),
        ~labelled.unsqueeze(-2),
    )

    def over_pairs(dim: int, term: Callable[[Tensor], Tensor]) -> Tensor:
        def total(score: Tensor, other: Tensor, is_listed: Tensor, is_other: Tensor) -> Tensor:
            return term((1 - score + other).relu()).where(is_listed & is_other, 0).sum(dim, True)

        return reduced_in_pieces(total, sides, [dim]).squeeze(dim)

    losses = over_pairs(-1, lambda hinges: hinges)
    if is_tracked(x):
        # Each positive hinge term has slope 1, so a count gives the gradient without saving the pairs.
        for dim, values in ((-1, -scores), (-2, x)):
            losses = losses + over_pairs(dim, Tensor.sign) * (values - values.detach()).where(
                values.isfinite(), 0
            )
    return reduced((losses.sum(-1) / classes).to(input.dtype), reduction, size_average, reduce)


@export("torch.nn.functional")
@loss
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin + d(anchor, positive) - d(anchor, negative))`.

    With `swap`, the negative is measured from the positive where that is nearer.
    """
    if margin <= 0:
        raise ValueError(f"A triplet loss needs a positive margin, not {margin}")
    _check_same_rank("triplet loss", anchor, positive, negative)
    distance = distance_function or pairwise_distance
    far = distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return reduced((margin + distance(anchor, positive) - far).clamp(min=0), reduction)


@export("torch.nn.functional")
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` with the `p`-norm."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=partial(pairwise_distance, p=p, eps=eps),
        margin=margin,
        swap=swap,
        reduction=chosen_reduction(reduction, size_average, reduce),
    )
