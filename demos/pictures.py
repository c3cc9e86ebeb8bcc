"""Images and line charts for the demos, drawn with NumPy, since the site ships no plotting library.

`show` and `plot` draw at once, in a notebook or the playground. `Image` and `Chart` have `save(path)`.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import wgpu_tensor as torch

_SHADES = np.array([(12, 16, 36), (18, 92, 128), (60, 190, 180), (245, 200, 90), (255, 250, 235)])
_LINE_COLORS = ("#12929c", "#e8833a", "#7b61c9", "#c94f7c", "#5a9e3f")
_WIDTH, _HEIGHT = 640, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 615, 44, 288
_SHOWN_SIDE = 320  # pixels, to which `show` enlarges a small image


def show(pixels: Any) -> None:
    """Draws (height, width) numbers, or colours with their 3 or 4 channels first or last."""
    array = _as_array(pixels)
    while array.ndim > 2 and len(array) == 1:  # a batch of one, or one channel
        array = array[0]
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    elif array.ndim == 3 and len(array) in (3, 4) and array.shape[2] not in (3, 4):
        array = np.moveaxis(array, 0, 2)
    if array.ndim in (2, 3) and array.size:
        zoom = max(_SHOWN_SIDE // max(array.shape[:2]), 1)
        array = array.repeat(zoom, 0).repeat(zoom, 1) if array.shape[2:] in ((), (3,), (4,)) else array
    display(Image(array))


def plot(*values: Any, log: bool = False, **named: Any) -> None:
    """Draws lines: `plot(y)`, `plot(x, y, ...)`, `plot(name=y, ...)` or `plot(x, name=y, ...)`.

    Each is a tensor, an array, or a list of numbers or tensors. A matrix gives a line for each column.
    """
    if not (values or named) or any(isinstance(each, str | Mapping) for each in (*values, *named.values())):
        raise TypeError("plot takes only numbers, as in plot(y), plot(x, y) or plot(x, name=y).")
    x, *unnamed = values if len(values) + len(named) > 1 and values else (None, *values)
    series = {f"y{number}" if len(unnamed) > 1 else "": each for number, each in enumerate(unnamed, 1)}
    lines = {}
    for name, each in (series | named).items():
        array = _as_array(each).squeeze()
        if array.ndim > 2:
            raise ValueError(f"plot takes a vector or a matrix, not the shape {array.shape}.")
        if array.ndim == 2:
            lines |= {f"{name}[{index}]": column for index, column in enumerate(array.T)}
        else:
            lines[name] = array
    display(Chart(lines, None if x is None else _as_array(x), log))


def display(picture: Image | Chart) -> None:
    """Puts a picture into a notebook's output. The playground replaces this function."""
    import IPython.display

    IPython.display.display(picture)


def _as_array(values: Any) -> NDArray[Any]:
    if isinstance(values, list | tuple) and any(isinstance(each, torch.Tensor) for each in values):
        kinds = {(each.shape, each.device) if isinstance(each, torch.Tensor) else None for each in values}
        if len(kinds) > 1:
            return np.array([_as_array(each).squeeze() for each in values])
        values = torch.stack([each.detach() for each in values])  # so that one read serves them all
    if isinstance(values, torch.Tensor) and values.dtype == torch.bfloat16:  # which NumPy lacks
        values = values.float()
    return np.asarray(values.detach().numpy() if hasattr(values, "detach") else values)


def _fractions(values: NDArray[Any], low: float, high: float) -> NDArray[Any]:
    return (values - low) / ((high - low) or 1)


class Image:
    """Takes (height, width) numbers, shaded from least to greatest, or (height, width, 3 or 4) colours.

    Colours are uint8, or floats from 0 to 1.
    """

    media_type = "image/png"

    def __init__(self, pixels: Any) -> None:
        array = _as_array(pixels)
        if not array.size or not (array.ndim == 2 or array.shape[2:] in ((3,), (4,))):
            raise ValueError(f"An image is (height, width) or (height, width, 3 or 4), not {array.shape}.")
        if array.ndim == 2:
            array = _shaded(array.astype(np.float64))
        elif array.dtype != np.uint8:
            array = np.nan_to_num(array.astype(np.float64)).clip(0, 1) * 255
        self.data = _png(array.round().astype(np.uint8))

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.data)

    def _repr_png_(self) -> bytes:
        return self.data


def _shaded(values: NDArray[Any]) -> NDArray[Any]:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    levels = np.nan_to_num(_fractions(values, low, high))
    stops = np.linspace(0, 1, len(_SHADES))
    return np.stack([np.interp(levels, stops, channel) for channel in _SHADES.T], axis=-1)


def _png(pixels: NDArray[np.uint8]) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2 if channels == 3 else 6, 0, 0, 0)
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)  # the zero means "not filtered"
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


class Chart:
    """Draws each named series against `x`, or against its indices. Leaves out what is not finite."""

    media_type = "image/svg+xml"

    def __init__(self, series: Mapping[str, Any], x: Any = None, log: bool = False) -> None:
        lines = {name: _points(name, values, x, log) for name, values in series.items()}
        if not any(map(len, lines.values())):
            raise ValueError("A chart needs a finite value, and a logarithmic one needs a positive value.")
        everything = np.concatenate(list(lines.values()))
        low, high = everything.min(axis=0), everything.max(axis=0)

        def across(value: Any) -> Any:
            return _LEFT + _fractions(value, low[0], high[0]) * (_RIGHT - _LEFT)

        def up(value: Any) -> Any:
            return _BOTTOM - _fractions(value, low[1], high[1]) * (_BOTTOM - _TOP)

        parts = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="8" fill="white"/>']
        for tick in _ticks(low[0], high[0]):
            parts.append(_text(across(tick), _BOTTOM + 20, f"{tick:g}", "middle"))
        for tick in _ticks(low[1], high[1]):
            parts.append(f'<path d="M{_LEFT} {up(tick):.1f}H{_RIGHT}" stroke="#e3e3de"/>')
            parts.append(_text(_LEFT - 8, up(tick) + 4, f"{10**tick:.2g}" if log else f"{tick:g}", "end"))
        for index, (name, points) in enumerate(lines.items()):
            color = _LINE_COLORS[index % len(_LINE_COLORS)]
            path = " ".join(f"{across(a):.1f},{up(b):.1f}" for a, b in points)
            dashes = "6 5" if index % 2 else "none"  # keeps a line visible under one that matches it
            parts.append(
                f'<polyline points="{path}" fill="none" stroke="{color}" stroke-width="2" '
                f'stroke-dasharray="{dashes}"/>'
            )
            parts.append(_text(_LEFT + index * (_RIGHT - _LEFT) / len(lines), 24, name, "start", color))
        self.data = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
            f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="13">{"".join(parts)}</svg>'
        ).encode()

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.data)

    def _repr_svg_(self) -> str:
        return self.data.decode()


def _points(name: str, values: Any, x: Any, log: bool) -> NDArray[Any]:
    heights = _as_array(values).astype(np.float64).ravel()
    places = np.arange(len(heights)) if x is None else _as_array(x).ravel()
    if len(places) != len(heights):
        raise ValueError(f"{name or 'y'!r} has {len(heights)} values, but x has {len(places)}.")
    with np.errstate(divide="ignore", invalid="ignore"):
        points = np.stack([places, np.log10(heights) if log else heights], axis=1)
    return points[np.isfinite(points).all(axis=1)]


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers between the two."""
    if low == high:
        return [low]
    unit = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 6.001)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _text(x: float, y: float, text: str, anchor: str, color: str = "#59606d") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{color}">{escape(str(text))}</text>'
