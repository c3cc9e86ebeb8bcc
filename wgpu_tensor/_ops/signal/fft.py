"""The functions of `torch.fft`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias, Unpack

from ..._api.export import export
from ..._api.keywords import Options
from ..._graph import dtypes
from ..base.arguments import Dims, integers, new_shape, wrap_dims
from ..base.creation import arange, resolved
from ..base.promotion import all_tensors, in_full_precision, invalid_dtype
from .fourier import from_half_spectrum, to_spectrum

if TYPE_CHECKING:
    from ..._tensor import Tensor


_Norm: TypeAlias = Literal["backward", "forward", "ortho"] | None
_Sizes: TypeAlias = Sequence[int] | None
_FORWARD, _INVERSE = -1, 1  # the sign of the exponent


def _signal(input: Tensor) -> Tensor:
    if dtypes.is_half(in_full_precision(input).dtype):
        raise invalid_dtype("the Fourier transform", input.dtype)
    return all_tensors(input, to_float=True)[1][0]


def _scale(norm: _Norm, length: int, sign: int) -> float:
    if norm not in (None, "backward", "forward", "ortho"):
        raise RuntimeError(f"norm must be 'backward', 'forward' or 'ortho', not {norm!r}")
    if norm == "ortho":
        return length**-0.5
    return 1 / length if (norm == "forward") == (sign == _FORWARD) else 1


def _lengths(input: Tensor, s: _Sizes, dim: Dims, from_half: bool = False) -> dict[int, int]:
    """The signal's length along each dim to transform."""
    sizes = None if s is None else integers([s])
    if dim is None:
        if sizes is not None and len(sizes) > input.ndim:
            raise RuntimeError(f"s={sizes} has more sizes than the input's {input.ndim} dims")
        dim = range(0 if sizes is None else input.ndim - len(sizes), input.ndim)
    dims = wrap_dims(dim, input.ndim)
    if sizes is not None and len(sizes) != len(dims):
        raise RuntimeError(f"s={sizes} and dim={dim} differ in length")
    lengths = {}
    for each, size in zip(dims, sizes or [-1] * len(dims), strict=True):
        own = 2 * (input.size(each) - 1) if from_half and each == dims[-1] else input.size(each)
        lengths[each] = own if size == -1 else size
        if lengths[each] < 1:
            raise RuntimeError(f"Invalid number of data points ({lengths[each]}) for a Fourier transform")
    return lengths


def _along_each(input: Tensor, lengths: dict[int, int], norm: _Norm, sign: int) -> Tensor:
    for dim, length in lengths.items():
        input = to_spectrum(input, dim, length, sign, _scale(norm, length, sign))
    return input


def _last_of(lengths: dict[int, int]) -> tuple[int, int]:
    if not lengths:
        raise RuntimeError("a real Fourier transform needs at least one dim")
    return lengths.popitem()


def _of_complex(input: Tensor, s: _Sizes, dim: Dims, norm: _Norm, sign: int) -> Tensor:
    input, lengths = _signal(input), _lengths(input, s, dim)
    return (
        _along_each(input, lengths, norm, sign) if lengths else input.to(input.dtype.to_complex(), copy=True)
    )


def _of_real(input: Tensor, s: _Sizes, dim: Dims, norm: _Norm, sign: int) -> Tensor:
    if input.dtype.is_complex:
        raise RuntimeError(f"this Fourier transform takes a real tensor, but got {input.dtype}")
    lengths = _lengths(input, s, dim)
    last, length = _last_of(lengths)
    half = to_spectrum(_signal(input), last, length, sign, _scale(norm, length, sign), half=True)
    return _along_each(half, lengths, norm, sign).contiguous() if lengths else half


def _to_real(input: Tensor, s: _Sizes, dim: Dims, norm: _Norm, sign: int) -> Tensor:
    lengths = _lengths(input, s, dim, from_half=True)
    last, length = _last_of(lengths)
    half = _along_each(_signal(input), lengths, norm, sign)
    return from_half_spectrum(half, last, length, sign, _scale(norm, length, sign))


def _as_sizes(n: int | None) -> _Sizes:
    if n is not None and n < 1:
        raise RuntimeError(f"Invalid number of data points ({n}) for a Fourier transform")
    return None if n is None else (n,)


@export("torch.fft", out=True)
def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None) -> Tensor:
    """out[k] = sum(input[j] * exp(-2 pi i j k / n)), along a dim."""
    return _of_complex(input, _as_sizes(n), dim, norm, _FORWARD)


@export("torch.fft", out=True)
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None) -> Tensor:
    """The inverse of `fft`."""
    return _of_complex(input, _as_sizes(n), dim, norm, _INVERSE)


@export("torch.fft", out=True)
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None) -> Tensor:
    """`fft` of a real signal, without the negative frequencies, which mirror the others."""
    return _of_real(input, _as_sizes(n), dim, norm, _FORWARD)


@export("torch.fft", out=True)
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None) -> Tensor:
    """The inverse of `rfft`. Give `n` to get an odd length back."""
    return _to_real(input, _as_sizes(n), dim, norm, _INVERSE)


@export("torch.fft", out=True)
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None) -> Tensor:
    """The real `fft` of a signal that is its own conjugate mirror, given its first half."""
    return _to_real(input, _as_sizes(n), dim, norm, _FORWARD)


@export("torch.fft", out=True)
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None) -> Tensor:
    """The inverse of `hfft`."""
    return _of_real(input, _as_sizes(n), dim, norm, _INVERSE)


@export("torch.fft", out=True)
def fft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: _Norm = None) -> Tensor:
    """`fft` over two dims."""
    return _of_complex(input, s, dim, norm, _FORWARD)


@export("torch.fft", out=True)
def ifft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: _Norm = None) -> Tensor:
    """`ifft` over two dims."""
    return _of_complex(input, s, dim, norm, _INVERSE)


@export("torch.fft", out=True)
def rfft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: _Norm = None) -> Tensor:
    """`rfft` over two dims. Only the last of them is halved."""
    return _of_real(input, s, dim, norm, _FORWARD)


@export("torch.fft", out=True)
def irfft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: _Norm = None) -> Tensor:
    """`irfft` over two dims. Only the last of them is halved."""
    return _to_real(input, s, dim, norm, _INVERSE)


@export("torch.fft", out=True)
def hfft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: _Norm = None) -> Tensor:
    """`hfft` over two dims. Only the last of them is halved."""
    return _to_real(input, s, dim, norm, _FORWARD)


@export("torch.fft", out=True)
def ihfft2(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: _Norm = None) -> Tensor:
    """`ihfft` over two dims. Only the last of them is halved."""
    return _of_real(input, s, dim, norm, _INVERSE)


@export("torch.fft", out=True)
def fftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: _Norm = None) -> Tensor:
    """`fft` over several dims, by default all."""
    return _of_complex(input, s, dim, norm, _FORWARD)


@export("torch.fft", out=True)
def ifftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: _Norm = None) -> Tensor:
    """`ifft` over several dims, by default all."""
    return _of_complex(input, s, dim, norm, _INVERSE)


@export("torch.fft", out=True)
def rfftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: _Norm = None) -> Tensor:
    """`rfft` over several dims, by default all. Only the last of them is halved."""
    return _of_real(input, s, dim, norm, _FORWARD)


@export("torch.fft", out=True)
def irfftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: _Norm = None) -> Tensor:
    """`irfft` over several dims, by default all. Only the last of them is halved."""
    return _to_real(input, s, dim, norm, _INVERSE)


@export("torch.fft", out=True)
def hfftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: _Norm = None) -> Tensor:
    """`hfft` over several dims, by default all. Only the last of them is halved."""
    return _to_real(input, s, dim, norm, _FORWARD)


@export("torch.fft", out=True)
def ihfftn(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: _Norm = None) -> Tensor:
    """`ihfft` over several dims, by default all. Only the last of them is halved."""
    return _of_real(input, s, dim, norm, _INVERSE)


def _frequencies(count: int, n: int, d: float, negative_from: int, options: Options) -> Tensor:
    of, executor = resolved(options, dtypes.default())
    if not dtypes.is_differentiable(of):
        raise invalid_dtype("a frequency", of)
    bins = arange(new_shape([count])[0], dtype=dtypes.int32, device=executor.device)
    signed = bins.where(bins < negative_from, bins - n).to(dtypes.accumulator(of))
    return (signed / (n * d)).to(of).requires_grad_(options.get("requires_grad", False))


@export("torch.fft", out=True)
def fftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each bin of `fft`, for `n` samples that are `d` apart."""
    return _frequencies(n, n, d, (n + 1) // 2, options)


@export("torch.fft", out=True)
def rfftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each bin of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies(n // 2 + 1, n, d, n + 1, options)


def _shifted(input: Tensor, dim: Dims, direction: int) -> Tensor:
    dims = range(input.ndim) if dim is None else integers([dim])
    return input.roll([direction * (input.size(each) // 2) for each in dims], dims) if dims else input.clone()


@export("torch.fft", out=True)
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Moves frequency zero to the middle of some dims, by default all."""
    return _shifted(input, dim, 1)


@export("torch.fft", out=True)
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(input, dim, -1)
