"""Window functions of `M` samples, as in `torch.signal.windows`. `sym=False` gives the periodic form."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Unpack

from .._api.keywords import Options, spell_out_options
from .._api.namespaces import publish
from .._graph import dtypes
from .._ops.base.creation import arange, resolved
from .._ops.signal import windows as tapers
from .._tensor import Tensor

# fmt: off
__all__ = [
    "bartlett", "blackman", "cosine", "exponential", "gaussian", "general_cosine", "general_hamming",
    "hamming", "hann", "kaiser", "nuttall",
]
# fmt: on


def _check(M: int, options: Options) -> None:
    if M < 0:
        raise ValueError(f"a window's length cannot be negative, but is {M}")
    if options.get("dtype") not in (None, dtypes.float32, dtypes.float64):
        raise ValueError(f"these windows are float32 or float64, not {options['dtype']}")


def _half_span(M: int, sym: bool) -> float:
    """How many samples lie between the first and the middle."""
    return (M - 1 if sym or M == 1 else M) / 2


@spell_out_options
def bartlett(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A triangle."""
    _check(M, options)
    return tapers.bartlett_window(M, not sym, **options)


@spell_out_options
def blackman(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A sum of two cosines, with lower side lobes than Hann's."""
    _check(M, options)
    return tapers.blackman_window(M, not sym, **options)


@spell_out_options
def cosine(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Half a period of a cosine, whose zeros lie half a sample beyond the ends."""
    _check(M, options)
    half = _half_span(M, sym)
    return tapers.tapered(lambda x: (x * (math.pi * half / (2 * half + 1))).cos(), M, not sym, options)


@spell_out_options
def exponential(
    M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Unpack[Options]
) -> Tensor:
    """exp(-|n - center| / tau) at sample n. Only a periodic window may have a `center` off the middle."""
    _check(M, options)
    if tau <= 0:
        raise ValueError(f"exponential needs tau > 0, but got {tau}")
    if sym and center is not None:
        raise ValueError("a symmetric window takes no center. Pass sym=False.")
    of, executor = resolved(options, dtypes.default())
    offsets = arange(M, dtype=of, device=executor.device) - (_half_span(M, sym) if center is None else center)
    return (offsets.abs() / -tau).exp().requires_grad_(options.get("requires_grad", False))


@spell_out_options
def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A bell curve whose standard deviation is `std` samples."""
    _check(M, options)
    if std <= 0:
        raise ValueError(f"gaussian needs std > 0, but got {std}")
    return tapers.tapered(
        lambda x: ((x * (_half_span(M, sym) / std)).square() / -2).exp(), M, not sym, options
    )


@spell_out_options
def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """The sum of a[k] * cos(k * pi * x), for x from -1 to 1."""
    _check(M, options)
    weights = list(a)
    if not weights:
        raise ValueError("general_cosine needs at least one coefficient")
    return tapers.tapered(tapers.sum_of_cosines(weights), M, not sym, options)


@spell_out_options
def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a cosine, from 2 * alpha - 1 at the ends to 1 in the middle."""
    return general_cosine(M, a=[alpha, 1 - alpha], sym=sym, **options)


@spell_out_options
def hamming(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a cosine, from 0.08 at the ends to 1 in the middle."""
    return general_hamming(M, sym=sym, **options)


@spell_out_options
def hann(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a cosine, from 0 at the ends to 1 in the middle."""
    _check(M, options)
    return tapers.hann_window(M, not sym, **options)


@spell_out_options
def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """i0(beta * sqrt(1 - x ** 2)) / i0(beta), for x from -1 to 1."""
    _check(M, options)
    if beta < 0:
        raise ValueError(f"kaiser needs beta >= 0, but got {beta}")
    return tapers.kaiser_window(M, not sym, beta, **options)


@spell_out_options
def nuttall(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Nuttall's sum of three cosines, whose highest side lobe is as low as can be."""
    return general_cosine(M, a=[0.3635819, 0.4891775, 0.1365995, 0.0106411], sym=sym, **options)


publish(globals())
