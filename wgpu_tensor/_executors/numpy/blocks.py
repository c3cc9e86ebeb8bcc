"""Quantized blocks in NumPy. Each decoder takes (count, bytes) and gives float32 with a row for each."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._graph.block_formats import BlockFormat
from ..._graph.host import Array

_IQ4_VALUES = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.float32)
_MXFP4_VALUES = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], np.float32)


def _number(blocks: Array, start: int, of: type[np.floating] = np.float16) -> Array:
    return blocks[:, start : start + np.dtype(of).itemsize].copy().view(of).astype(np.float32)


def _fields(packed: Array, bits: int, stretch: int) -> Array:
    """Splits each `stretch` of bytes into all their lowest fields, then all their next ones, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields = (packed.reshape(len(packed), -1, 1, stretch) >> shifts) & ((1 << bits) - 1)
    return fields.reshape(len(packed), -1).astype(np.float32)


def _five_bits(blocks: Array, start: int) -> Array:
    return _fields(blocks[:, start + 4 :], 4, 16) + 16 * _fields(blocks[:, start : start + 4], 1, 1)


def _two_level(blocks: Array, codes: Array) -> Array:
    scales, minima, low_bits = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    scales = np.hstack([scales & 63, (low_bits & 15) | (scales >> 6 << 4)]) * _number(blocks, 0)
    minima = np.hstack([minima & 63, (low_bits >> 4) | (minima >> 6 << 4)]) * _number(blocks, 2)
    return scales.repeat(32, 1) * codes - minima.repeat(32, 1)


def _q2_k(blocks: Array) -> Array:
    scales, minima = _number(blocks, 80) * (blocks[:, :16] & 15), _number(blocks, 82) * (blocks[:, :16] >> 4)
    return scales.repeat(16, 1) * _fields(blocks[:, 16:80], 2, 32) - minima.repeat(16, 1)


def _q3_k(blocks: Array) -> Array:
    codes = _fields(blocks[:, 32:96], 2, 32) + 4 * _fields(blocks[:, :32], 1, 32)
    gains = _fields(blocks[:, 96:104], 4, 8) + 16 * _fields(blocks[:, 104:108], 2, 4)
    return (_number(blocks, 108) * (gains - 32)).repeat(16, 1) * (codes - 4)


def _q6_k(blocks: Array) -> Array:
    codes = _fields(blocks[:, :128], 4, 64) + 16 * _fields(blocks[:, 128:192], 2, 32)
    return (_number(blocks, 208) * blocks[:, 192:208].astype(np.int8)).repeat(16, 1) * (codes - 32)


def _looked_up(values: Array, packed: Array) -> Array:
    return values[_fields(packed, 4, 16).astype(np.uint8)]


def _iq4_xs(blocks: Array) -> Array:
    gains = _fields(blocks[:, 4:8], 4, 1) + 16 * _fields(blocks[:, 2:4], 2, 1)
    return (_number(blocks, 0) * (gains - 32)).repeat(32, 1) * _looked_up(_IQ4_VALUES, blocks[:, 8:])


def _wide(blocks: Array, codes: Array) -> Array:
    return _number(blocks, 0, np.float32) * (codes - _number(blocks, 4, np.float32))


_DECODERS: dict[str, Callable[[Array], Array]] = {
    "Q4_0": lambda b: _number(b, 0) * (_fields(b[:, 2:], 4, 16) - 8),
    "Q4_1": lambda b: _number(b, 0) * _fields(b[:, 4:], 4, 16) + _number(b, 2),
    "Q5_0": lambda b: _number(b, 0) * (_five_bits(b, 2) - 16),
    "Q5_1": lambda b: _number(b, 0) * _five_bits(b, 4) + _number(b, 2),
    "Q8_0": lambda b: _number(b, 0) * b[:, 2:].astype(np.int8),
    "Q2_K": _q2_k,
    "Q3_K": _q3_k,
    "Q4_K": lambda b: _two_level(b, _fields(b[:, 16:], 4, 32)),
    "Q5_K": lambda b: _two_level(b, _fields(b[:, 48:], 4, 32) + 16 * _fields(b[:, 16:48], 1, 32)),
    "Q6_K": _q6_k,
    "IQ4_NL": lambda b: _number(b, 0) * _looked_up(_IQ4_VALUES, b[:, 2:]),
    "IQ4_XS": _iq4_xs,
    "MXFP4": lambda b: np.ldexp(_looked_up(_MXFP4_VALUES, b[:, 1:]), b[:, :1].astype(np.int32) - 128),
    "WIDE_4": lambda b: _wide(b, _fields(b[:, 8:], 4, 16)),
    "WIDE_8": lambda b: _wide(b, b[:, 8:]),
}


def dequantize(rows: Array, format: BlockFormat) -> Array:
    return _DECODERS[format.name](rows.reshape(-1, format.bytes)).reshape(len(rows), -1)
