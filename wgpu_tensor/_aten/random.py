"""Random ops. Each is given a `generator`: the device's, or one that was seeded from PyTorch's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import wgpu_tensor as ours

from .._tensor import Tensor
from .table import TABLE, implements

RANDOM: dict[Any, Callable[..., Any]] = {}
_BY_NAME = "bernoulli multinomial normal poisson rand rand_like randint randn randn_like randperm"
_IN_PLACE = "bernoulli_ exponential_ normal_ uniform_"


def _into_new(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda like, *args, **kwargs: method(ours.empty_like(like), *args, **kwargs)


for _name in _BY_NAME.split():
    implements(_name, RANDOM)(getattr(ours, _name))
for _name in _IN_PLACE.split():
    implements(_name, RANDOM)(getattr(Tensor, _name))
implements("randint_like.default randint_like.low_dtype", RANDOM)(ours.randint_like)
implements("exponential", RANDOM)(_into_new(Tensor.exponential_))
implements("normal_functional", RANDOM)(_into_new(Tensor.normal_))
implements("uniform", RANDOM)(_into_new(Tensor.uniform_))


@implements("native_dropout", RANDOM)
def _dropout(
    input: Tensor, p: float, train: bool | None, *, generator: ours.Generator
) -> tuple[Tensor, Tensor]:
    if train is False:
        return input, ours.ones_like(input, dtype=ours.bool)
    kept = ours.rand_like(input, dtype=ours.float32, generator=generator) >= p
    return input * kept * (1 / (1 - p) if p < 1 else 0.0), kept


TABLE.update(RANDOM)
