"""Window functions. A periodic window is the symmetric one that is a sample longer, less its last sample."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Unpack

from ..._api.export import export
from ..._api.keywords import Options
from ..._core import cast
from ..._graph import dtypes
from ..base.creation import arange, resolved
from ..base.promotion import invalid_dtype, unsupported
from ..special.bessel import i0e

if TYPE_CHECKING:
    from ..._tensor import Tensor


def tapered(profile: Callable[[Tensor], Tensor], length: int, periodic: bool, options: Options) -> Tensor:
    """`profile` is a function of the distance from the middle, which is 1 at the ends."""
    of, executor = resolved(options, dtypes.default())
    if length < 0:
        raise RuntimeError(f"a window's length cannot be negative, but is {length}")
    if not of.is_floating_point:
        raise (unsupported if of.is_complex else invalid_dtype)("a window function", of)
    span = length if periodic else length - 1
    steps = arange(length, dtype=dtypes.accumulator(of), device=executor.device)
    values = profile((2 * steps - span).abs() / span) if length > 1 else steps + 1
    return cast(values, of).requires_grad_(options.get("requires_grad", False))


def sum_of_cosines(weights: Sequence[float]) -> Callable[[Tensor], Tensor]:
    """The profile whose kth harmonic has the kth weight."""

    def profile(x: Tensor) -> Tensor:
        harmonics = (weight * (x * (k * math.pi)).cos() for k, weight in enumerate(weights) if k)
        return sum(harmonics, x.new_full(x.shape, weights[0]))

    return profile


@export()
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Unpack[Options],
) -> Tensor:
    """One period of a cosine, from alpha - beta at the ends to alpha + beta in the middle."""
    return tapered(sum_of_cosines([alpha, beta]), window_length, periodic, options)


@export()
def hann_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a cosine, from 0 at the ends to 1 in the middle."""
    return tapered(lambda x: ((1 - x) * (math.pi / 2)).sin().square(), window_length, periodic, options)


@export()
def blackman_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """A sum of two cosines, with lower side lobes than Hann's."""
    return tapered(sum_of_cosines([0.42, 0.5, 0.08]), window_length, periodic, options)


@export()
def bartlett_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """A triangle."""
    return tapered(lambda x: 1 - x, window_length, periodic, options)


@export()
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[Options]
) -> Tensor:
    """i0(beta * sqrt(1 - x ** 2)) / i0(beta), for x from -1 to 1."""

    def profile(x: Tensor) -> Tensor:
        argument = abs(beta) * (1 - x * x).clamp_min(0).sqrt()
        return i0e(argument) / i0e(x.new_full((), beta)) * (argument - abs(beta)).exp()

    return tapered(profile, window_length, periodic, options)
