"""Fourier transforms, window functions and mel filters. A last dim of 1 is real, and one of 2 complex."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._core import widened
from ..._ops.base.arguments import wrap_dim
from .._registry import TypeCode, operator
from .._types import dtype_of


def _numbers(parts: Tensor) -> Tensor:
    if parts.shape[-1] not in (1, 2):
        raise ValueError(f"the last dim of {tuple(parts.shape)} must be 1 for real numbers or 2 for complex")
    wide = widened(parts)
    return wide[..., 0] if parts.shape[-1] == 1 else torch.complex(wide[..., 0], wide[..., 1])


@operator("DFT", since=20)
def dft(
    input: Tensor, length: int | None = None, axis: int = -2, *, inverse: int = 0, onesided: int = 0
) -> Tensor:
    signal, dim = _numbers(input), wrap_dim(axis, input.ndim)
    if inverse and onesided:
        return torch.fft.irfft(signal, length, dim).unsqueeze(-1).to(input.dtype)
    transform = torch.fft.ifft if inverse else torch.fft.rfft if onesided else torch.fft.fft
    return torch.view_as_real(transform(signal, length, dim).resolve_conj()).to(input.dtype)


@operator("DFT")
def dft_along_dim_1(
    input: Tensor, length: int | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    return dft(input, length, axis, inverse=inverse, onesided=onesided)


@operator("STFT")
def stft(
    signal: Tensor, step: int, window: Tensor | None = None, length: int | None = None, *, onesided: int = 1
) -> Tensor:
    length = length or (signal.shape[1] if window is None else len(window))
    parts = signal.unsqueeze(-1) if signal.ndim == 2 else signal  # as PyTorch's exporter leaves it
    frames = widened(parts).unfold(1, length, step)
    return dft((frames if window is None else frames * window).mT, onesided=onesided).to(signal.dtype)


@operator("fused.Atan2")
def phase(y: Tensor, x: Tensor) -> Tensor:
    """PyTorch's values where `y` is zero: 0 at the origin, and pi to its left.

    The first and last bins of a real signal's spectrum lie there, and a vocoder was trained on those values.
    """
    return torch.atan2(y.where(y != 0, 0), x)


def _cosine_sum(
    weights: Sequence[float], size: int, periodic: int, code: int, device: torch.device
) -> Tensor:
    angles = 2 * math.pi * np.arange(size) / max(size if periodic else size - 1, 1)
    values = sum(weight * np.cos(at * angles) for at, weight in enumerate(weights))
    return torch.tensor(values, device=device).to(dtype_of(code))


def _declare_window(name: str, *weights: float) -> None:
    @operator(name)
    def taper(size: int, *, periodic: int = 1, output_datatype: TypeCode = 1, device: torch.device) -> Tensor:
        return _cosine_sum(weights, size, periodic, output_datatype, device)


_declare_window("HannWindow", 0.5, -0.5)
_declare_window("HammingWindow", 25 / 46, -21 / 46)
_declare_window("BlackmanWindow", 0.42, -0.5, 0.08)


@operator("HammingWindow", since=29)
def hamming_window(
    size: int,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    periodic: int = 1,
    output_datatype: TypeCode = 1,
    device: torch.device,
) -> Tensor:
    return _cosine_sum([alpha, -beta], size, periodic, output_datatype, device)


@operator("MelWeightMatrix")
def mel_weights(
    bands: int,
    length: int,
    sample_rate: int,
    lowest: float,
    highest: float,
    *,
    output_datatype: TypeCode = 1,
    device: torch.device,
) -> Tensor:
    """Triangles whose corners are evenly spaced in mels, and then rounded down to bins."""
    hertz = 700 * (np.geomspace(1 + lowest / 700, 1 + highest / 700, bands + 2, endpoint=False) - 1)
    corners = (length + 1) * hertz // sample_rate
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    offset = np.arange(length // 2 + 1)[:, None] - peak
    slope_width = np.maximum(np.where(offset < 0, peak - left, right - peak), 1)
    return torch.tensor(np.maximum(1 - abs(offset) / slope_width, 0), device=device).to(
        dtype_of(output_datatype)
    )
