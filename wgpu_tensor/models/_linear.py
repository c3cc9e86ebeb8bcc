"""A model's matrices as layers: in floats or packed, whole or in blocks of rows. Results are float32."""

from __future__ import annotations

from collections.abc import Sequence

import wgpu_tensor as torch
from wgpu_tensor import Tensor, nn
from wgpu_tensor.nn import functional as F

from ..quantized import QuantizedLinear
from ._weights import Weights, frozen


def load_linear(weights: Weights, inputs: int, outputs: int, bias: bool = False) -> nn.Module:
    """The layer has `in_features` and `out_features`, and `_look_up(ids)` makes it an embedding too."""
    blocks, format = weights.matrix("weight", outputs, inputs)
    offsets = weights.parameter("bias", outputs) if bias else None
    if format is None:
        return _FloatLinear(blocks, offsets)
    if len(blocks) == 1:
        return QuantizedLinear(blocks[0], format, offsets)
    return _PackedParts([QuantizedLinear(block, format) for block in blocks], offsets)


def activated(gate: Tensor, uses_gelu: bool) -> Tensor:
    return F.gelu(gate, approximate="tanh") if uses_gelu else F.silu(gate)


class _FloatLinear(nn.Module):
    """Has a `weight`; or `weight_0`, `weight_1`..., its blocks of rows, if it is too large for the device."""

    def __init__(self, blocks: Sequence[Tensor], bias: nn.Parameter | None) -> None:
        super().__init__()
        self.in_features, self.out_features = blocks[0].shape[1], sum(map(len, blocks))
        self._names = ["weight"] if len(blocks) == 1 else [f"weight_{index}" for index in range(len(blocks))]
        for name, block in zip(self._names, blocks, strict=True):
            self.register_parameter(name, frozen(block))
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        return joined([F.linear(x, block.to(x.dtype)) for block in self._row_blocks()], self.bias)

    def _row_blocks(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names]

    def _look_up(self, ids: Tensor) -> Tensor:
        return _rows(ids, self._row_blocks()).float()


class _PackedParts(nn.Module):
    """A packed matrix that is larger than one buffer."""

    def __init__(self, parts: Sequence[QuantizedLinear], bias: nn.Parameter | None) -> None:
        super().__init__()
        self.in_features, self.out_features = parts[0].in_features, sum(part.out_features for part in parts)
        self.parts = nn.ModuleList(parts)
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        return joined([part(x) for part in self.parts], self.bias)

    def _look_up(self, ids: Tensor) -> Tensor:
        return self.parts[0]._unpacked(_rows(ids, [part.blocks for part in self.parts]))


def joined(parts: Sequence[Tensor], bias: Tensor | None = None) -> Tensor:
    y = parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)
    return y if bias is None else y + bias


def _rows(ids: Tensor, blocks: Sequence[Tensor]) -> Tensor:
    *earlier, last = blocks
    start = sum(len(block) for block in earlier)
    # An id out of range goes unclamped to the first or last block, which reports it.
    rows = F.embedding((ids - start).clamp(min=0) if earlier else ids, last)
    for block in reversed(earlier):
        end, start = start, start - len(block)
        within = (ids - start).clamp(0 if start else None, len(block) - 1)
        rows = torch.where((ids < end).unsqueeze(-1), F.embedding(within, block), rows)
    return rows
