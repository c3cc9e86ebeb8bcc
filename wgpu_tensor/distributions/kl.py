"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from .._tensor import Tensor
from .bernoulli import Bernoulli
from .beta import Beta
from .categorical import Categorical, OneHotCategorical
from .dirichlet import Dirichlet
from .distribution import Distribution
from .exponential import Exponential
from .independent import Independent
from .normal import Normal

_Formula: TypeAlias = Callable[[Any, Any], Tensor]
_FORMULAS: dict[tuple[type, type], _Formula] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Formula], _Formula]:
    """A decorator that gives `kl_divergence` a formula for two classes, and for their subclasses."""

    def register(formula: _Formula) -> _Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean under `p` of log p - log q, for each of the batch."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _FORMULAS:
                return _FORMULAS[first, second](p, q)
    raise NotImplementedError(f"no KL divergence is registered for {type(p).__name__} and {type(q).__name__}")


def _weighted(p_chance: Tensor, q_chance: Tensor, log_ratio: Tensor) -> Tensor:
    term = p_chance * log_ratio.masked_fill((p_chance == 0) | (q_chance == 0), 0)
    return term.masked_fill((q_chance == 0) & (p_chance > 0), math.inf)


@register_kl(Normal, Normal)
def _of_normals(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) / 2 - ratio.log()


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _of_classes(p: Categorical, q: Categorical) -> Tensor:
    return _weighted(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _of_coins(p: Bernoulli, q: Bernoulli) -> Tensor:
    one, zero = p.probs.new_ones(()), p.probs.new_zeros(())
    heads = _weighted(p.probs, q.probs, p._log_prob(one) - q._log_prob(one))
    return heads + _weighted(1 - p.probs, 1 - q.probs, p._log_prob(zero) - q._log_prob(zero))


@register_kl(Exponential, Exponential)
def _of_waits(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Dirichlet, Dirichlet)
def _of_shares(p: Dirichlet, q: Dirichlet) -> Tensor:
    gap = ((p.concentration - q.concentration) * p._mean_logarithm()).sum(-1)
    return gap + q._log_normalizer() - p._log_normalizer()


@register_kl(Beta, Beta)
def _of_betas(p: Beta, q: Beta) -> Tensor:
    return _of_shares(p._shares, q._shares)


@register_kl(Independent, Independent)
def _of_products(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("no KL divergence is registered for Independents of different dims")
    return p._summed(kl_divergence(p.base_dist, q.base_dist))
