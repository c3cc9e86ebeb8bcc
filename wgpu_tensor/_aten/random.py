"""Random ops. Each is given a `generator`: the device's, or one that was seeded from PyTorch's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import wgpu_tensor as ours

from .._core import widened
from .._ops.special.incomplete_gamma import log_quantile_slope
from .._tensor import Tensor
from ..distributions.gamma import log_of_draws
from .derivatives import in_float32
from .table import TABLE, implements

RANDOM: dict[Any, Callable[..., Any]] = {}
_BY_NAME = """
    bernoulli binomial multinomial normal poisson rand rand_like randint randn randn_like randperm
"""
_FILLS = "cauchy exponential geometric log_normal uniform"


def _into_new(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda like, *args, **kwargs: method(ours.empty_like(like), *args, **kwargs)


for _name in _BY_NAME.split():
    implements(_name, RANDOM)(getattr(ours, _name))
for _name in _FILLS.split():
    implements(f"{_name}_", RANDOM)(getattr(Tensor, f"{_name}_"))
    implements(_name, RANDOM)(_into_new(getattr(Tensor, f"{_name}_")))
implements("bernoulli_", RANDOM)(Tensor.bernoulli_)
implements("normal_", RANDOM)(Tensor.normal_)
implements("normal_functional", RANDOM)(_into_new(Tensor.normal_))
implements("randint_like.default randint_like.low_dtype", RANDOM)(ours.randint_like)


@implements("random_", RANDOM)
def _random_(input: Tensor, *bounds: Any, generator: ours.Generator) -> Tensor:
    if bounds and bounds[-1] is None:  # up to the largest integer that the dtype holds
        if input.is_floating_point():
            bounds = bounds[0], int(2 / ours.finfo(input.dtype).eps) + 1
        else:
            bounds = bounds[0], 2 if input.dtype is ours.bool else ours.iinfo(input.dtype).max + 1
    return input.random_(*bounds, generator=generator)


implements("random", RANDOM)(_into_new(_random_))


@implements("_standard_gamma", RANDOM)
def _gamma(concentration: Tensor, *, generator: ours.Generator) -> Tensor:
    draws = log_of_draws(widened(concentration), generator).exp().to(concentration.dtype)
    return draws.clamp_min(ours.finfo(draws.dtype).tiny)


@implements("_standard_gamma_grad")
@in_float32
def _gamma_slope(concentration: Tensor, draws: Tensor) -> Tensor:
    return draws * log_quantile_slope(concentration, draws.log()).nan_to_num()


@implements("_sample_dirichlet", RANDOM)
def _dirichlet(concentration: Tensor, *, generator: ours.Generator) -> Tensor:
    shares = log_of_draws(widened(concentration), generator).softmax(-1).to(concentration.dtype)
    limits = ours.finfo(shares.dtype)
    return shares.clamp(limits.tiny, 1 - limits.eps / 2)


@implements("rrelu_with_noise", RANDOM)
def _rrelu(
    input: Tensor,
    slopes: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    *,
    generator: ours.Generator,
) -> Tensor:
    if not training:
        return ours.nn.functional.leaky_relu(input, (lower + upper) / 2)
    drawn = ours.empty_like(input).uniform_(lower, upper, generator=generator)
    return input * slopes.copy_(ours.where(input <= 0, drawn, 1))


implements("rrelu_with_noise_", RANDOM)(
    lambda input, *args, **kwargs: input.copy_(_rrelu(input, *args, **kwargs))
)


@implements("native_dropout", RANDOM)
def _dropout(
    input: Tensor, p: float, train: bool | None, *, generator: ours.Generator
) -> tuple[Tensor, Tensor]:
    if train is False:
        return input, ours.ones_like(input, dtype=ours.bool)
    kept = ours.rand_like(input, dtype=ours.float32, generator=generator) >= p
    return input * kept * (1 / (1 - p) if p < 1 else 0.0), kept


TABLE.update(RANDOM)
