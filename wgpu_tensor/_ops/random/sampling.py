"""Draws from distributions that are built on the uniform, normal and exponential ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..._api.export import export
from ..._core import cast, widened
from ..._graph import dtypes
from ..base.creation import arange
from ..base.pieces import mapped_in_pieces
from ..base.promotion import all_tensors, unsupported
from ..elementwise.checks import provided
from ..elementwise.comparison import where
from ..indexing.searching import count_below
from ..indexing.sorting import topk
from ..shape.views import broadcast_tensors
from ..special.gamma import lgamma
from .generator import Generator, rand_like, randn_like

if TYPE_CHECKING:
    from ..._tensor import Tensor


def open_uniform(like: Tensor, generator: Generator | None) -> Tensor:
    """In (0, 1): neither end is drawn, so that logarithms and tangents of it are finite."""
    return rand_like(like, generator=generator, dtype=dtypes.accumulator(like.dtype)).clamp_min(2.0**-25)


@export(out=True)
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices drawn from each row, in proportion to its weights.

    On the GPU, a negative, infinite or NaN weight, or a row of zeros, raises only at the next read.
    """
    if input.ndim not in (1, 2) or not input.shape[-1] or not input.dtype.is_floating_point:
        raise RuntimeError(
            f"multinomial takes a vector or matrix of floats, not {input.dtype} of shape {tuple(input.shape)}"
        )
    size = input.shape[-1]
    if num_samples <= 0 or (num_samples > size and not replacement):
        raise RuntimeError(f"multinomial: cannot draw {num_samples} samples from {size} categories")
    weights = widened(input.detach())
    if replacement and num_samples > 1:
        # Rounding in a parallel scan could let a zero weight be picked, so picks snap to nonzero weights.
        totals = weights.cumsum(-1)
        ranks = (weights > 0).cumsum(-1, dtype=dtypes.int32)
        targets = (
            open_uniform(totals[..., :1].expand(*input.shape[:-1], num_samples), generator) * totals[..., -1:]
        )
        rank = ranks.gather(-1, count_below(totals, targets, True).clamp_max(size - 1)).clamp_min(1)
        picks = count_below(ranks, rank, False).long()
    else:  # exponential race: the largest of weight / Exponential(1) are a weighted sample
        picks = topk(weights / -open_uniform(weights, generator).log(), num_samples).indices
    total = weights.sum(-1)
    valid = (weights.amin(-1) >= 0) & (total > 0) & total.isfinite()
    return provided(valid, picks, "multinomial: weights must be finite and not negative, and not all zero")


def _counts_below_forty(like: Tensor) -> Tensor:
    # At a mean of 10, a larger count has probability 1e-12.
    return arange(40, dtype=like.dtype, device=like.device)


def _by_inversion(log_chances: Tensor, generator: Generator | None) -> Tensor:
    """A count, given the probability of each along the last dim."""
    below = log_chances.exp().cumsum(-1)
    total = below[..., -1:]
    return (below < open_uniform(total, generator) * total).sum(-1, dtype=below.dtype)


def _by_rejection(
    centre: Tensor,
    width: Tensor,
    tail: Tensor,
    log_height: Callable[[Tensor], Tensor],
    generator: Generator | None,
) -> Tensor:
    """Hörmann's transformed rejection. Twelve tries run side by side, and all fail once in 10 ** 6.

    `log_height` gives the log of a count's probability, relative to the scale of the envelope.
    """
    tries = centre.expand(*centre.shape[:-1], 12)
    centred, height = open_uniform(tries, generator) - 0.5, open_uniform(tries, generator)
    inset = 0.5 - centred.abs()
    k = ((2 * tail / inset + width) * centred + centre).floor()
    accepted = (k >= 0) & ((height / (tail / inset.square() + width)).log() <= log_height(k))
    first = k.gather(-1, accepted.int().argmax(-1, keepdim=True))
    return first.where(accepted.any(-1, True), centre.floor()).squeeze(-1)


def _poisson_log_pmf(k: Tensor, excess: Tensor) -> Tensor:
    """At the rate k + excess. Stirling's form, since the terms of the plain one cancel at high rates."""
    leading = k * (excess / k).log1p() - excess - (math.tau * k).log() / 2
    return where(k == 0, -excess, leading - (1 / 12 - 1 / (360 * k * k)) / k)


def _poisson_by_inversion(rate: Tensor, generator: Generator | None) -> Tensor:
    counts = _counts_below_forty(rate)
    return _by_inversion(counts.xlogy(rate) - rate - lgamma(counts + 1), generator)


def _poisson_by_rejection(rate: Tensor, generator: Generator | None) -> Tensor:
    width = 0.931 + 2.53 * rate.sqrt()
    log_scale = (1.1239 + 1.1328 / (width - 3.4)).log()
    tail = -0.059 + 0.02483 * width
    return _by_rejection(
        rate + 0.43, width, tail, lambda k: _poisson_log_pmf(k, rate - k) - log_scale, generator
    )


@export()
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Counts drawn from Poisson distributions with the rates in `input`."""
    if not input.dtype.is_floating_point:
        raise unsupported("poisson", input.dtype)

    def draw(rate: Tensor) -> Tensor:
        small = _poisson_by_inversion(rate.unsqueeze(-1), generator)
        return small.where(rate < 10, _poisson_by_rejection(rate.unsqueeze(-1), generator))

    rate = widened(input.detach())
    counts = mapped_in_pieces(draw, rate)
    return cast(
        provided(rate >= 0, counts, "poisson: a rate cannot be negative or NaN"), input.dtype
    ).contiguous()


def _binomial_by_inversion(trials: Tensor, chance: Tensor, generator: Generator | None) -> Tensor:
    counts = _counts_below_forty(trials)
    ratios = (trials - counts + 1).clamp_min(0) * chance / (counts * (1 - chance))
    return _by_inversion(where(counts == 0, 0, ratios.log()).cumsum(-1), generator)


def _binomial_by_rejection(trials: Tensor, chance: Tensor, generator: Generator | None) -> Tensor:
    mean = trials * chance
    spread = (mean * (1 - chance)).sqrt()
    width = 1.15 + 2.53 * spread

    def log_weight(k: Tensor) -> Tensor:
        """But for a constant, the successes and the failures are two Poisson counts."""
        return _poisson_log_pmf(k, mean - k) + _poisson_log_pmf(trials - k, k - mean)

    log_scale = log_weight((mean + chance).floor()) + ((2.83 + 5.1 / width) * spread).log()
    tail = -0.0873 + 0.0248 * width + 0.01 * chance
    return _by_rejection(
        mean + 0.5, width, tail, lambda k: where(k > trials, -math.inf, log_weight(k) - log_scale), generator
    )


@export()
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """Counts of the successes in `count` trials, of which each succeeds with chance `prob`."""
    if not (count.dtype.is_floating_point and prob.dtype.is_floating_point):
        raise ValueError(f"binomial takes floats, not {count.dtype} and {prob.dtype}")
    of, operands = all_tensors(count.detach(), prob.detach())
    trials, chance = broadcast_tensors(*operands)
    rarer = chance.minimum(1 - chance)

    def draw(trials: Tensor, chance: Tensor) -> Tensor:
        columns = trials.unsqueeze(-1), chance.unsqueeze(-1)
        few, many = _binomial_by_inversion(*columns, generator), _binomial_by_rejection(*columns, generator)
        return few.where(trials * chance < 10, many)

    counts = mapped_in_pieces(draw, trials, rarer)
    counts = counts.where(chance <= 0.5, trials - counts)
    valid = (trials >= 0) & (rarer >= 0)
    return cast(provided(valid, counts, "binomial: needs count >= 0, and prob in [0, 1]"), of).contiguous()


def cauchy_(
    self: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fills with draws from a Cauchy distribution, half of which lie within `sigma` of `median`."""
    if sigma <= 0:
        raise RuntimeError(f"cauchy_ expects sigma > 0.0, but found sigma={sigma}")
    return self.copy_(((open_uniform(self, generator) - 0.5) * math.pi).tan() * sigma + median)


def log_normal_(
    self: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None
) -> Tensor:
    """Fills with values whose logarithms are normal, with this mean and standard deviation."""
    if std <= 0:
        raise RuntimeError(f"log_normal_ expects std > 0.0, but found std={std}")
    noise = randn_like(self, generator=generator, dtype=dtypes.accumulator(self.dtype))
    return self.copy_((noise * std + mean).exp())


def geometric_(self: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fills with counts of the trials up to and including the first success."""
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_ expects p to be in (0, 1), but got p={p}")
    return self.copy_((open_uniform(self.float(), generator).log() / math.log1p(-p)).ceil())
