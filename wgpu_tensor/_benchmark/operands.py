"""Random inputs. A large one repeats a few rows, so that the host neither makes nor checks gigabytes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._executors.numpy.blocks import dequantize
from .._graph.block_formats import FORMATS
from .._graph.host import Array

PERIOD = 7  # rows; it divides no tile size, so a kernel that reads the wrong tile gets other values
_SCALE_BYTES = {"Q8_0": 2, "Q4_0": 2, "Q4_K": 4}  # the float16 numbers that open a block


class Operand(NamedTuple):
    shape: tuple[int, ...]
    format: str = "float32"  # a dtype, or a format of packed blocks
    repeats: bool = True  # whether row `i` is row `i % PERIOD`

    @property
    def is_packed(self) -> bool:
        return self.format in FORMATS

    @property
    def size_bytes(self) -> int:
        if self.is_packed:
            block = FORMATS[self.format]
            return math.prod(self.shape) // block.weights * block.bytes
        return math.prod(self.shape) * np.dtype(self.format).itemsize

    def draw(self, rng: np.random.Generator) -> Array:
        """The distinct rows, as the device stores them."""
        rows, *rest = self.shape
        rows = min(rows, PERIOD) if self.repeats else rows
        if self.format == "complex64":
            return rng.standard_normal((rows, 2 * rest[0]), np.float32).view(np.complex64)
        if not self.is_packed:
            return rng.standard_normal((rows, *rest), np.float32).astype(self.format, copy=False)
        block, scale_bytes = FORMATS[self.format], _SCALE_BYTES[self.format]
        blocks = rng.integers(256, size=(rows, rest[0] // block.weights, block.bytes), dtype=np.uint8)
        scales = rng.uniform(0.001, 0.002, (*blocks.shape[:2], scale_bytes // 2)).astype(np.float16)
        blocks[..., :scale_bytes] = scales.view(np.uint8)
        return blocks.reshape(rows, -1)

    def values(self, drawn: Array) -> Array:
        values = dequantize(drawn, FORMATS[self.format]) if self.is_packed else drawn
        return values.astype(np.promote_types(values.dtype, np.float64))
