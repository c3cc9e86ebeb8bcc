"""Draws from distributions that are built on the uniform, normal and exponential ones."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._graph import dtypes
from .checks import provided
from .comparison import where
from .creation import arange
from .gamma import lgamma
from .promotion import cast, unsupported, widened
from .random import Generator, rand_like, randn_like
from .searching import count_below
from .sorting import topk

if TYPE_CHECKING:
    from .._tensor import Tensor


def _uniform(like: Tensor, generator: Generator | None) -> Tensor:
    """In (0, 1): neither end is drawn, so that logarithms and tangents of it are finite."""
    return rand_like(like, generator=generator, dtype=dtypes.accumulator(like.dtype)).clamp_min(2.0**-25)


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
        # Rounding in a parallel scan could give a zero weight some width, so a pick moves to a real one.
        totals = weights.cumsum(-1)
        ranks = (weights > 0).cumsum(-1, dtype=dtypes.int32)
        targets = (
            _uniform(totals[..., :1].expand(*input.shape[:-1], num_samples), generator) * totals[..., -1:]
        )
        rank = ranks.gather(-1, count_below(totals, targets, True).clamp_max(size - 1)).clamp_min(1)
        picks = count_below(ranks, rank, False).long()
    else:  # the first to ring, of exponential clocks that run at these rates
        picks = topk(weights / -_uniform(weights, generator).log(), num_samples).indices
    total = weights.sum(-1)
    valid = (weights.amin(-1) >= 0) & (total > 0) & total.isfinite()
    return provided(valid, picks, "multinomial: weights must be finite and not negative, and not all zero")


def _poisson_by_inversion(rate: Tensor, generator: Generator | None) -> Tensor:
    counts = arange(40, dtype=rate.dtype, device=rate.device)  # at a rate of 10, more has a chance of 1e-12
    chances = (counts.xlogy(rate) - rate - lgamma(counts + 1)).exp().cumsum(-1)
    return (chances < _uniform(rate, generator) * chances[..., -1:]).sum(-1, dtype=rate.dtype)


def _poisson_by_rejection(rate: Tensor, generator: Generator | None) -> Tensor:
    """Hörmann's transformed rejection. Twelve tries run side by side, and all fail once in 10 ** 7."""
    tries = rate.expand(*rate.shape[:-1], 12)
    centred, height = _uniform(tries, generator) - 0.5, _uniform(tries, generator)
    width = 0.931 + 2.53 * rate.sqrt()
    tail, inset = -0.059 + 0.02483 * width, 0.5 - centred.abs()
    k = ((2 * tail / inset + width) * centred + rate + 0.43).floor()
    hat = (1.1239 + 1.1328 / (width - 3.4)) / (tail / inset.square() + width)
    # Stirling's form, since the terms of the plain one cancel at high rates.
    log_chance = k * ((rate - k) / k).log1p() + (k - rate) - (math.tau * k).log() / 2
    log_chance = where(k == 0, -rate, log_chance - (1 / 12 - 1 / (360 * k * k)) / k)
    accepted = (k >= 0) & ((height * hat).log() <= log_chance)
    first = k.gather(-1, accepted.int().argmax(-1, keepdim=True))
    return first.where(accepted.any(-1, True), rate.round()).squeeze(-1)


def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Counts drawn from Poisson distributions with the rates in `input`."""
    if not input.dtype.is_floating_point:
        raise unsupported("poisson", input.dtype)
    rate = widened(input.detach())
    small = _poisson_by_inversion(rate.unsqueeze(-1), generator)
    counts = small.where(rate < 10, _poisson_by_rejection(rate.unsqueeze(-1), generator))
    return cast(provided(rate >= 0, counts, "poisson: a rate cannot be negative or NaN"), input.dtype)


def cauchy_(
    self: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    if sigma <= 0:
        raise RuntimeError(f"cauchy_ expects sigma > 0.0, but found sigma={sigma}")
    return self.copy_(((_uniform(self, generator) - 0.5) * math.pi).tan() * sigma + median)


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
    return self.copy_((_uniform(self.float(), generator).log() / math.log1p(-p)).ceil())
