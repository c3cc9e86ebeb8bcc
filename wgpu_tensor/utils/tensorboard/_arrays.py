"""Turns what scripts log into NumPy arrays, and those into PNG and WAV files."""

from __future__ import annotations

import io
import wave
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from ..._core import widened
from ..._tensor import Tensor

Array: TypeAlias = np.typing.NDArray[Any]


def as_array(value: Any) -> Array:
    """Takes a tensor on any device, with or without a gradient. Half types become float32."""
    if isinstance(value, Tensor):
        return widened(value.detach()).cpu().numpy()
    if isinstance(value, list | tuple) and any(isinstance(each, Tensor) for each in value):
        return np.array([as_array(each) for each in value])
    return np.asarray(value)


def as_number(tag: str, value: Any) -> float:
    array = as_array(value)
    if array.size != 1 or array.dtype.kind in "SUc":
        raise ValueError(f"{tag!r} must be one real number, not {array.dtype} of shape {array.shape}")
    return float(array.item())


def as_pixels(images: Any, dataformats: str) -> Array:
    """uint8 of shape (N, H, W, 3 or 4). Any other dtype runs from 0 to 1."""
    array, order = as_array(images), dataformats.upper()
    if len(order) != array.ndim or len(set(order)) != len(order) or not {*"HW"} <= {*order} <= {*"NCHW"}:
        raise ValueError(f"dataformats={dataformats!r} does not describe images of shape {array.shape}")
    absent = "".join(letter for letter in "NC" if letter not in order)
    array = array.reshape(array.shape + (1,) * len(absent))
    array = array.transpose([(order + absent).index(letter) for letter in "NHWC"])
    channels = np.size(array, -1)
    if channels not in (1, 3, 4) or not array.size:
        raise ValueError(f"Images need pixels of 1, 3 or 4 channels, not (N, H, W, C) = {array.shape}")
    if array.dtype != np.uint8:
        array = np.nan_to_num(array.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    return array.repeat(3, -1) if channels == 1 else array


def tiled(pixels: Array, columns: int, rows: int) -> Array:
    """The images side by side, row after row, with black where they run out."""
    count, height, width, channels = pixels.shape
    cells = np.pad(pixels, [(0, rows * columns - count), (0, 0), (0, 0), (0, 0)])
    cells = cells.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return cells.reshape(rows * height, columns * width, channels)


def figure_pixels(figure: Any, close: bool) -> Array:
    """A matplotlib figure as uint8 of shape (H, W, 3)."""
    from matplotlib import pyplot
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.array(canvas.buffer_rgba())[..., :3]
    if close:
        pyplot.close(figure)
    return pixels


def png(picture: Array) -> bytes:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "PNG")
    return file.getvalue()


def wav(samples: Array, sample_rate: int) -> bytes:
    """One channel of 16 bits. Samples beyond -1 to 1 are clipped."""
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, sample_rate, len(samples), "NONE", ""))
        sound.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return file.getvalue()
