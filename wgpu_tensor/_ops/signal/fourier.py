"""The discrete Fourier transform along one dim, at any length.

A length is split into small factors, and each costs one matrix product and one pass of twiddles (Cooley and
Tukey, in Stockham's order). A length with a large prime factor becomes a convolution (Bluestein).

Signals are held as planes: real tensors of shape (parts, length, signals), whose parts are the real one
and perhaps the imaginary one. The constants depend only on the length, and are rounded from float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.mode import changed_mode
from ..._executors.interface import Executor
from ..._graph.dtypes import dtype
from ..._graph.host import Array
from ..base.creation import tensor
from ..elementwise.arithmetic import complex_
from ..shape.join import stack
from ..shape.padding import resized

if TYPE_CHECKING:
    from ..._tensor import Tensor

_USUAL_RADIX = 32  # a larger one saves a pass over memory, but its product costs more than that
_LARGEST_PRIME = 127
_CACHED_TABLES = 64


@lru_cache(_CACHED_TABLES)
def _radices(length: int) -> tuple[int, ...]:
    """As few factors as will do, of about equal size."""
    primes, rest, divisor = [], length, 2
    while divisor * divisor <= rest:
        if rest % divisor:
            divisor += 1
        else:
            primes.append(divisor)
            rest //= divisor
    radices = [1] * max(math.ceil(math.log2(length / 2) / math.log2(_USUAL_RADIX)), 1)
    for prime in [rest, *reversed(primes)]:
        if min(radices) > 1 and min(radices) * prime > _LARGEST_PRIME:
            radices.append(1)
        radices[radices.index(min(radices))] *= prime
    return tuple(radix for radix in radices if radix > 1) or (1,)


def _roots(numerators: Array, denominator: int, sign: int) -> Array:
    """exp(sign * 2 pi i * numerators / denominator), exact at multiples of pi / 2."""
    quarters, rest = np.divmod(4 * numerators, denominator)
    roots = np.exp(0.5j * np.pi * rest / denominator) * np.array([1, 1j, -1, -1j])[quarters % 4]
    return roots if sign > 0 else roots.conj()


def _grid_of_roots(rows: int, columns: int, denominator: int, sign: int) -> Array:
    products = np.outer(np.arange(rows, dtype=np.int64), np.arange(columns, dtype=np.int64))
    return _roots(products, denominator, sign)


def _as_rotations(values: Array) -> Array:
    """Each complex number as a real 2 by 2 matrix, in two new leading dims."""
    return np.array([[values.real, -values.imag], [values.imag, values.real]])


def _butterfly(radix: int, sign: int, parts_in: int, parts_out: int) -> Array:
    blocks = _as_rotations(_grid_of_roots(radix, radix, radix, sign))[:parts_out, :parts_in]
    return blocks.transpose(0, 2, 1, 3).reshape(parts_out * radix, parts_in * radix)


def _twiddles(radix: int, rest: int, sign: int) -> Array:
    return _as_rotations(_grid_of_roots(rest, radix, radix * rest, sign))[..., None]


def _complex_chirp(length: int, sign: int) -> Array:
    return _roots(np.arange(length, dtype=np.int64) ** 2 % (2 * length), 2 * length, sign)


def _chirp(length: int, sign: int) -> Array:
    return _as_rotations(_complex_chirp(length, sign))[..., None]


def _chirp_filter(length: int, sign: int, padded: int) -> Array:
    taps = _complex_chirp(length, -sign)
    wrapped = np.concatenate([taps, np.zeros(padded - 2 * length + 1), taps[:0:-1]])
    return _as_rotations(np.fft.fft(wrapped) / padded)[..., None]


def _hermitian_weights(length: int) -> Array:
    """Each bin also stands for its mirror image, except those that are their own, which are real."""
    weights = np.full((2, length // 2 + 1, 1), 2.0)
    weights[:, [0] if length % 2 else [0, -1]] = [[[1]], [[0]]]
    return weights


@lru_cache(_CACHED_TABLES)
def _cached(make: Callable[..., Array], arguments: tuple[int, ...], of: dtype, executor: Executor) -> Tensor:
    with changed_mode(level=None, trace=None):
        return tensor(np.ascontiguousarray(make(*arguments)), dtype=of, device=executor.device)


def _table(like: Tensor, make: Callable[..., Array], *arguments: int) -> Any:
    return _cached(make, arguments, like.dtype, like._executor)


def _rotated(planes: Tensor, rotations: Tensor) -> Tensor:
    by_real = rotations[:, 0] * planes[0]
    return by_real if len(planes) == 1 else by_real + rotations[:, 1] * planes[1]


def _by_convolution(planes: Tensor, sign: int, parts_out: int) -> Tensor:
    length = planes.shape[1]
    padded = 1 << (2 * length - 2).bit_length()
    chirp = _table(planes, _chirp, length, sign)
    spectrum = _transformed(resized(_rotated(planes, chirp), 1, padded), -1, 2)
    filtered = _transformed(_rotated(spectrum, _table(planes, _chirp_filter, length, sign, padded)), 1, 2)
    return _rotated(filtered[:, :length], chirp[:parts_out])


def _transformed(planes: Tensor, sign: int, parts_out: int) -> Tensor:
    _, length, signals = planes.shape
    radices = _radices(length)
    if max(radices) > _LARGEST_PRIME:
        return _by_convolution(planes, sign, parts_out)
    rest, columns = length, signals  # the frequencies found so far join the columns
    for radix in radices:
        rest //= radix
        parts = 2 if rest > 1 else parts_out
        butterfly = _table(planes, _butterfly, radix, sign, len(planes), parts)
        with changed_mode(autocast=None):
            planes = butterfly @ planes.reshape(len(planes) * radix, rest * columns)
        if rest > 1:
            turned = planes.view(2, radix, rest, columns).transpose(1, 2)
            planes = _rotated(turned, _table(planes, _twiddles, radix, rest, sign))
        columns *= radix
    return planes.view(parts_out, length, signals)


def _to_planes(signals: Tensor) -> Tensor:
    planes = stack([signals.real, signals.imag]) if signals.dtype.is_complex else signals.unsqueeze(0)
    return planes.reshape(len(planes), math.prod(signals.shape[:-1]), signals.shape[-1]).transpose(1, 2)


def _from_planes(planes: Tensor, signals: Tensor, dim: int) -> Tensor:
    values = complex_(*planes.unbind()) if len(planes) == 2 else planes[0]
    return values.t().contiguous().view(*signals.shape[:-1], planes.shape[1]).movedim(-1, dim)


def to_spectrum(input: Tensor, dim: int, length: int, sign: int, scale: float, half: bool = False) -> Tensor:
    """out[k] = scale * sum(input[j] * exp(sign * 2 pi i j k / length)); with `half`, up to k = length / 2."""
    signals = resized(input, dim, length).movedim(dim, -1)
    planes = _transformed(_to_planes(signals), sign, 2)
    planes = planes[:, : length // 2 + 1] if half else planes
    return _from_planes(planes if scale == 1 else planes * scale, signals, dim)


def from_half_spectrum(input: Tensor, dim: int, length: int, sign: int, scale: float) -> Tensor:
    """The same sum, which is real, over a signal whose second half is the conjugate mirror of `input`."""
    signals = resized(input, dim, length // 2 + 1).movedim(dim, -1)
    planes = _to_planes(signals)
    weighted = planes * _table(planes, _hermitian_weights, length)[: len(planes)]
    return _from_planes(_transformed(resized(weighted, 1, length), sign, 1) * scale, signals, dim)
