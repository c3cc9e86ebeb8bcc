"""Rounds a matrix into Q8_0 or Q4_0 blocks, with tensor ops, on the device that holds it."""

from __future__ import annotations

from .._graph import dtypes
from .._graph.block_formats import FORMATS
from .._ops.shape.join import cat
from .._tensor import Tensor
from ..nn import functional as F

FORMAT_OF_BITS = {8: "Q8_0", 4: "Q4_0"}
# Beyond this, the scale of a block would overflow its float16.
LARGEST_WEIGHT = {"Q8_0": 65504.0 * 127, "Q4_0": 65504.0 * 8}


def pack(weight: Tensor, format: str) -> Tensor:
    """(rows, columns) floats as (rows, bytes) uint8. Zeros fill out each row's last block."""
    size = FORMATS[format].weights
    if padding := -weight.shape[1] % size:
        weight = F.pad(weight.detach(), (0, padding))
    groups = weight.detach().unflatten(1, (-1, size)).float()
    scales, codes = _eight_bits(groups) if format == "Q8_0" else _four_bits(groups)
    return cat([scales.view(dtypes.uint8), codes], -1).flatten(1)


def _eight_bits(groups: Tensor) -> tuple[Tensor, Tensor]:
    scales = (groups.abs().amax(-1, keepdim=True) / 127).half()
    return scales, _steps(groups, scales).clamp(-127, 127).to(dtypes.int8).view(dtypes.uint8)


def _four_bits(groups: Tensor) -> tuple[Tensor, Tensor]:
    # Steps run from -8 to 7, so the scale takes the sign that puts the largest magnitude at -8.
    least, greatest = groups.amin(-1, keepdim=True), groups.amax(-1, keepdim=True)
    scales = (greatest.where(greatest > -least, least) / -8).half()
    low, high = (_steps(half, scales).clamp(-8, 7) + 8 for half in groups.chunk(2, -1))
    return scales, (low + 16 * high).to(dtypes.uint8)


def _steps(groups: Tensor, scales: Tensor) -> Tensor:
    """Counts in the scale as it is stored, so that its own rounding adds no error."""
    return (groups / scales.float().where(scales != 0, 1)).round()
