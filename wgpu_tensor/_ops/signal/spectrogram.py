"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._api.export import export
from ..._graph import dtypes
from ..elementwise.checks import provided
from ..shape.padding import pad, resized
from ..shape.reinterpreting import view_as_real
from . import fft

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _hop_and_window(
    name: str, like: Tensor, n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[int, Tensor]:
    hop = n_fft // 4 if hop_length is None else hop_length
    width = n_fft if win_length is None else win_length
    if hop <= 0 or not 0 < width <= n_fft:
        raise RuntimeError(
            f"{name} needs hop_length > 0 and 0 < win_length <= n_fft, but got {hop}, {width} and {n_fft}"
        )
    if window is None:
        window = like.new_ones(width, dtype=like.dtype.to_real())
    if window.shape != (width,):
        raise RuntimeError(f"{name}: the window has shape {tuple(window.shape)}, but win_length is {width}")
    before = (n_fft - width) // 2
    return hop, window if width == n_fft else pad(window, (before, n_fft - width - before))


@export()
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """The spectra of overlapping windowed frames: ([batch,] time) to ([batch,] frequency, frame)."""
    if input.ndim not in (1, 2) or not dtypes.is_differentiable(input.dtype):
        raise RuntimeError(
            f"stft takes float or complex signals of 1 or 2 dims, not {input.dtype} of {tuple(input.shape)}"
        )
    hop, window = _hop_and_window("stft", input, n_fft, hop_length, win_length, window)
    is_complex = input.dtype.is_complex or window.dtype.is_complex
    if return_complex is None and not is_complex:
        raise RuntimeError(
            "stft of a real signal needs return_complex to be given. Pass return_complex=True."
        )
    if onesided and is_complex:
        raise RuntimeError("stft cannot be onesided when the input or the window is complex")
    if center:
        input = pad(input.unsqueeze(-2), (n_fft // 2, n_fft // 2), pad_mode).squeeze(-2)
    if n_fft > input.shape[-1]:
        raise RuntimeError(f"stft: n_fft={n_fft} is longer than the signal's {input.shape[-1]} samples")
    transform = fft.fft if is_complex or onesided is False else fft.rfft
    spectra = transform(input.unfold(-1, n_fft, hop) * window, norm="ortho" if normalized else None).mT
    return view_as_real(spectra).clone() if return_complex is False else spectra


def _overlap_added(frames: Tensor, hop: int) -> Tensor:
    """Sums (..., frames, width), each a hop later than the last. A scatter would not be repeatable."""
    count, width = frames.shape[-2:]
    pieces = -(-width // hop)
    rows = pad(frames, (0, pieces * hop - width, 0, pieces)).unflatten(-1, (pieces, hop)).transpose(-3, -2)
    # Read back in rows that are one hop shorter, each piece of the frames lands a hop after the one before.
    length = (count + pieces - 1) * hop
    skewed = rows.flatten(-3)[..., : pieces * length].unflatten(-1, (pieces, length))
    return skewed.sum(-2)[..., : (count - 1) * hop + width]


@export()
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to `input`.

    The windows must cover every sample. On the GPU, a gap raises only at the next read.
    """
    if input.ndim not in (2, 3) or not input.dtype.is_complex or not input.numel():
        raise RuntimeError(
            f"istft takes complex spectra of 2 or 3 dims, not {input.dtype} of {tuple(input.shape)}"
        )
    hop, window = _hop_and_window("istft", input, n_fft, hop_length, win_length, window)
    if hop > (win_length or n_fft):
        raise RuntimeError(f"istft: hop_length={hop} leaves gaps between windows of {win_length or n_fft}")
    bins = input.shape[-2]
    onesided = bins != n_fft if onesided is None else onesided
    if bins != (n_fft // 2 + 1 if onesided else n_fft):
        raise RuntimeError(f"istft: {bins} frequencies do not fit n_fft={n_fft} and onesided={onesided}")
    if onesided if return_complex else window.dtype.is_complex:
        raise RuntimeError("istft: a complex window needs return_complex=True, which needs onesided=False")

    transform = fft.ifft if return_complex else fft.irfft
    frames = transform(input.mT, n_fft, norm="ortho" if normalized else None)
    signal = _overlap_added(frames * window, hop)
    coverage = _overlap_added(window.square().expand(frames.shape[-2:]), hop)
    start = n_fft // 2 if center else 0
    kept = slice(start, len(coverage) - start if length is None else start + length)
    result = provided(
        coverage[kept].abs() >= 1e-11,
        signal[..., kept] / coverage[kept],
        "istft: the windows leave a sample uncovered. Use center=True, a shorter hop or another window.",
    )
    return result if length is None else resized(result, result.ndim - 1, length)
