"""Connectionist temporal classification, by its forward recursion. Autograd supplies the backward one."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..._api.export import export
from ..._graph.dtypes import bool_, int64
from ..._ops.shape.join import stack
from ..._ops.shape.padding import pad_with
from ..._tensor import Tensor
from ._reduction import loss, never_double_for, reduced
from ._shared import check_rank, floating, table

_IMPOSSIBLE = -1e30  # with -inf, an unreachable state would have a NaN gradient


@export("torch.nn.functional")
@never_double_for("targets")
@loss
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of all alignments of `log_probs`, (T, [N,] C), with the targets.

    The targets are padded to (N, S) or concatenated. The lengths decide shapes, so they are read.
    """
    check_rank("ctc_loss", log_probs, 2, 3)
    log_probs = floating("ctc_loss", log_probs)
    batched = log_probs.ndim == 3
    log_p = log_probs if batched else log_probs.unsqueeze(1)
    steps, samples, classes = log_p.shape
    frames, lengths = (
        np.ravel(each.tolist() if isinstance(each, Tensor) else each)
        for each in (input_lengths, target_lengths)
    )
    if frames.dtype.kind == "f" or lengths.dtype.kind == "f":
        raise RuntimeError(f"ctc_loss: the lengths must be integers, not {frames} and {lengths}")
    if not 0 <= blank < classes:
        raise RuntimeError(f"ctc_loss: blank is {blank}, but there are {classes} classes")
    if (
        len(frames) != samples
        or len(lengths) != samples
        or min(*frames, *lengths) < 0
        or frames.max() > steps
    ):
        raise RuntimeError(
            f"ctc_loss: lengths {frames} and {lengths} do not suit {samples} samples of {steps} steps"
        )

    if not batched and targets.ndim == 1:  # one sample's target may be padded
        targets = targets.unsqueeze(0)
    running = table(np.arange(steps)[:, None, None] < frames[:, None], log_p, bool_)
    losses = -_log_likelihood(log_p, _states(targets, lengths, blank), running, lengths)
    # PyTorch's gradient is the one for logits: it adds exp(log_probs), which log_softmax's own then cancels.
    mass = log_p.exp().where(running, 0).sum((0, 2))
    losses = losses + (mass - mass.detach())
    losses = losses.masked_fill(losses > -_IMPOSSIBLE / 2, 0 if zero_infinity else math.inf)
    if reduction == "mean":
        losses = losses / table(np.maximum(lengths, 1), losses, losses.dtype)
    return reduced(losses if batched else losses[0], reduction)


def _states(targets: Tensor, lengths: np.typing.NDArray[np.int64], blank: int) -> Tensor:
    """Each target with a blank before, between and after its labels: (N, 2 * longest + 1)."""
    padded = targets.ndim == 2
    if padded:
        fits = len(targets) == len(lengths) and lengths.max() <= targets.shape[1]
    else:
        fits = targets.ndim < 2 and lengths.sum() == targets.numel()
    if not fits:
        raise RuntimeError(
            f"ctc_loss: target_lengths {lengths} do not suit targets of shape {tuple(targets.shape)}"
        )
    starts = np.arange(len(lengths)) * targets.shape[1] if padded else lengths.cumsum() - lengths
    label, is_label = np.divmod(np.arange(2 * lengths.max() + 1), 2)
    places = np.where(is_label & (label < lengths[:, None]), starts[:, None] + label, targets.numel())
    return pad_with(targets.flatten().to(int64), [(0, 1)], blank)[table(places, targets)]


def _log_likelihood(
    log_p: Tensor, states: Tensor, running: Tensor, lengths: np.typing.NDArray[np.int64]
) -> Tensor:
    emissions = log_p.gather(2, states.expand(len(log_p), -1, -1)).clamp(min=_IMPOSSIBLE)
    # A path may skip the blank between two labels only if they differ.
    no_skip = states == pad_with(states, [(2, 0)], -1)[:, :-2]
    paths = pad_with(log_p.new_zeros((len(states), 1)), [(0, states.shape[1] - 1)], _IMPOSSIBLE)
    for emission, is_running in zip(emissions.unbind(), running.unbind(), strict=True):
        earlier = pad_with(paths, [(2, 0)], _IMPOSSIBLE)
        sources = stack([paths, earlier[:, 1:-1], earlier[:, :-2].masked_fill(no_skip, _IMPOSSIBLE)])
        paths = (sources.logsumexp(0) + emission).where(is_running, paths)
    ends = table(2 * lengths[:, None] + np.arange(2), paths)
    return pad_with(paths, [(1, 0)], _IMPOSSIBLE).gather(1, ends).logsumexp(1)
