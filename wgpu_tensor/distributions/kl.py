"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from .._ops.elementwise.checks import provided
from .._ops.elementwise.comparison import where
from .._ops.shape.views import broadcast_shapes
from .._tensor import Tensor
from ._chances import WithChance
from ._formulas import softplus
from .bernoulli import Bernoulli
from .beta import Beta
from .binomial import Binomial
from .categorical import Categorical, OneHotCategorical
from .cauchy import Cauchy
from .dirichlet import Dirichlet
from .distribution import Distribution
from .exponential import Exponential
from .gamma import Gamma
from .geometric import Geometric
from .gumbel import Gumbel
from .half_normal import HalfNormal
from .independent import Independent
from .laplace import Laplace
from .multivariate_normal import MultivariateNormal
from .normal import Normal
from .poisson import Poisson
from .transformed_distribution import TransformedDistribution
from .uniform import Uniform

__all__ = ["kl_divergence", "register_kl"]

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


def _weighted(p_prob: Tensor, q_prob: Tensor, log_ratio: Tensor) -> Tensor:
    term = p_prob * log_ratio.masked_fill((p_prob == 0) | (q_prob == 0), 0)
    return term.masked_fill((q_prob == 0) & (p_prob > 0), math.inf)


@register_kl(Normal, Normal)
def _of_normals(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) / 2 - ratio.log()


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _of_categoricals(p: Categorical, q: Categorical) -> Tensor:
    return _weighted(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _of_bernoullis(p: WithChance, q: WithChance) -> Tensor:
    heads = _weighted(p.probs, q.probs, softplus(-q.logits) - softplus(-p.logits))
    return heads + _weighted(1 - p.probs, 1 - q.probs, softplus(q.logits) - softplus(p.logits))


@register_kl(Binomial, Binomial)
def _of_binomials(p: Binomial, q: Binomial) -> Tensor:
    divergence = where(p.total_count > q.total_count, math.inf, p.total_count * _of_bernoullis(p, q))
    complaint = "the KL divergence of Binomials has no formula where q has the greater total_count"
    return provided(p.total_count >= q.total_count, divergence, complaint)


@register_kl(Geometric, Geometric)
def _of_geometrics(p: Geometric, q: Geometric) -> Tensor:
    return _of_bernoullis(p, q) / p.probs


@register_kl(Poisson, Poisson)
def _of_poissons(p: Poisson, q: Poisson) -> Tensor:
    return p.rate.xlogy(p.rate) - p.rate.xlogy(q.rate) + (q.rate - p.rate)


@register_kl(Bernoulli, Poisson)
def _of_bernoulli_and_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs.xlogy(q.rate) - p.entropy()


@register_kl(Exponential, Exponential)
def _of_exponentials(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Dirichlet, Dirichlet)
def _of_dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    gap = ((p.concentration - q.concentration) * p._mean_logarithm()).sum(-1)
    return gap + q._log_normalizer() - p._log_normalizer()


@register_kl(Beta, Beta)
def _of_betas(p: Beta, q: Beta) -> Tensor:
    return _of_dirichlets(p._shares, q._shares)


@register_kl(Independent, Independent)
def _of_independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("no KL divergence is registered for Independents of different dims")
    return p._summed(kl_divergence(p.base_dist, q.base_dist))


@register_kl(TransformedDistribution, TransformedDistribution)
def _of_transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("no KL divergence is registered for different transforms")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(HalfNormal, HalfNormal)
def _of_half_normals(p: HalfNormal, q: HalfNormal) -> Tensor:
    return _of_normals(p.base_dist, q.base_dist)


@register_kl(MultivariateNormal, MultivariateNormal)
def _of_multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"events of {p.event_shape[0]} and of {q.event_shape[0]} elements have no KL divergence"
        )
    return (q._whitening @ p._factor).square().sum((-2, -1)) / 2 - q._log_prob(p.loc) - p.entropy()


@register_kl(Cauchy, Cauchy)
def _of_cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log1p()


@register_kl(Laplace, Laplace)
def _of_laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc).abs()
    return distance / q.scale + ratio * (-distance / p.scale).exp() - ratio.log() - 1


# The rest are the mean of -log q under p, less the entropy of p.


@register_kl(Normal, Laplace)
def _of_normal_and_laplace(p: Normal, q: Laplace) -> Tensor:
    offset = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    distance = (
        p.scale * math.sqrt(2) * (offset * offset.erf() + (-offset.square()).exp() / math.sqrt(math.pi))
    )
    return distance / q.scale + (2 * q.scale).log() - p.entropy()


@register_kl(Gumbel, Gumbel)
def _of_gumbels(p: Gumbel, q: Gumbel) -> Tensor:
    mean_decay = ((1 + p.scale / q.scale).lgamma() - q._standardized(p.loc)).exp()
    return q._standardized(p.mean) + mean_decay + q.scale.log() - p.entropy()


@register_kl(Beta, Normal)
@register_kl(Exponential, Normal)
@register_kl(Gamma, Normal)
@register_kl(Gumbel, Normal)
@register_kl(Laplace, Normal)
@register_kl(Uniform, Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    return p.variance / (2 * q.variance) - q._log_prob(p.mean) - p.entropy()


@register_kl(Beta, Exponential)
@register_kl(Gamma, Exponential)
def _to_exponential(p: Distribution, q: Exponential) -> Tensor:
    return -q._log_prob(p.mean) - p.entropy()


@register_kl(Beta, Gamma)
@register_kl(Gamma, Gamma)
def _to_gamma(p: Beta | Gamma, q: Gamma) -> Tensor:
    log_normalizer = q.concentration.lgamma() - q.concentration * q.rate.log()
    return log_normalizer - (q.concentration - 1) * p._mean_logarithm() + q.rate * p.mean - p.entropy()


@register_kl(Exponential, Gamma)
def _of_exponential_and_gamma(p: Exponential, q: Gamma) -> Tensor:
    return _to_gamma(Gamma(1.0, p.rate, validate_args=False), q)


@register_kl(Beta, Uniform)
@register_kl(Uniform, Uniform)
def _to_uniform(p: Beta | Uniform, q: Uniform) -> Tensor:
    low, high = (p.low, p.high) if isinstance(p, Uniform) else (0, 1)
    return where((q.low > low) | (q.high < high), math.inf, q.entropy() - p.entropy())


def _beyond_support(p: Distribution, q: Distribution) -> Tensor:
    return p.mean.new_full(broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


for _pair in (
    *itertools.product((Gumbel, Laplace, Normal), (Beta, Exponential, Gamma, Uniform)),
    *itertools.product((Exponential, Gamma), (Beta, Uniform)),
    *itertools.product((Poisson,), (Bernoulli, Binomial)),
):
    register_kl(*_pair)(_beyond_support)
