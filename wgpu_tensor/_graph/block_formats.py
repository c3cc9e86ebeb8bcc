"""The formats of quantized weights. Their decoders in shaders/quantized/ give the layout of each."""

from __future__ import annotations

from typing import NamedTuple

RUN = 32  # weights; every block is a whole number of runs


class BlockFormat(NamedTuple):
    name: str
    weights: int
    bytes: int

    def columns(self, row_bytes: int) -> int:
        return row_bytes // self.bytes * self.weights


# GGUF's, by its names for them.
FORMATS = {
    each.name: each
    for each in (
        BlockFormat("Q4_0", 32, 18),
        BlockFormat("Q4_1", 32, 20),
        BlockFormat("Q5_0", 32, 22),
        BlockFormat("Q5_1", 32, 24),
        BlockFormat("Q8_0", 32, 34),
        BlockFormat("Q2_K", 256, 84),
        BlockFormat("Q3_K", 256, 110),
        BlockFormat("Q4_K", 256, 144),
        BlockFormat("Q5_K", 256, 176),
        BlockFormat("Q6_K", 256, 210),
        BlockFormat("IQ4_NL", 32, 18),
        BlockFormat("IQ4_XS", 256, 136),
        BlockFormat("MXFP4", 32, 17),
    )
}
# For ONNX, whose scales do not fit a float16. These exist only in memory.
WIDE_4 = BlockFormat("WIDE_4", 32, 24)
WIDE_8 = BlockFormat("WIDE_8", 32, 40)
