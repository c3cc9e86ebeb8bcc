"""A mixture of experts. Tokens are routed on the device, and only the chosen experts' weights are read.

Shapes: N tokens of C channels, each with S of the E experts.
"""

from __future__ import annotations

from wgpu_tensor import Tensor, nn
from wgpu_tensor.nn import functional as F

from .._graph.block_formats import FORMATS
from .._ops.products.experts import expert_linear
from ._config import Config, ExpertConfig
from ._linear import activated, joined
from ._weights import Weights, frozen


class _MixtureOfExperts(nn.Module):
    def __init__(self, config: Config, experts: ExpertConfig, weights: Weights) -> None:
        super().__init__()
        self.gate = _Router(config, experts, weights / "gate")
        self.experts = _Experts(config, experts, weights / "experts")

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(0, -2)  # (N, C)
        shares, ids = self.gate(tokens)  # each (N, S)
        return (self.experts(tokens, ids) * shares.unsqueeze(-1)).sum(1).view(x.shape)


class _Router(nn.Module):
    """Not a linear layer, so that `quantize` leaves it alone: its rounding would change the choices."""

    def __init__(self, config: Config, experts: ExpertConfig, weights: Weights) -> None:
        super().__init__()
        self.weight = weights.parameter("weight", experts.count, config.hidden_size)
        self._per_token, self._normalizes = experts.per_token, experts.normalizes

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        scores = F.linear(x, self.weight.to(x.dtype))
        best, ids = (scores if self._normalizes else scores.softmax(-1)).topk(self._per_token)
        return best.softmax(-1) if self._normalizes else best, ids


class _Experts(nn.Module):
    """Has `gate_up_proj` and `down_proj`, each (E, rows, columns).

    One that is kept in blocks of rows has their numbers after its name, and a packed one its format.
    """

    def __init__(self, config: Config, experts: ExpertConfig, weights: Weights) -> None:
        super().__init__()
        self._uses_gelu = config.uses_gelu
        outer, inner = config.hidden_size, experts.intermediate_size
        self._gate_up = self._load(weights, "gate_up_proj", ["gate_proj", "up_proj"], experts, inner, outer)
        self._down = self._load(weights, "down_proj", ["down_proj"], experts, outer, inner)

    def _load(
        self, weights: Weights, name: str, parts: list[str], experts: ExpertConfig, rows: int, columns: int
    ) -> dict[str, str | None]:
        """Gives the format of each block, by its attribute."""
        blocks, formats = weights.expert_matrices(name, parts, experts.count, rows, columns), {}
        for index, (block, format) in enumerate(blocks):
            key = name if len(blocks) == 1 else f"{name}_{index}"
            if format:
                key = f"{key}_{format.lower()}"
                self.register_buffer(key, block)
            else:
                self.register_parameter(key, frozen(block))
            formats[key] = format
        return formats

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        """Maps (N, C) to (N, S, C)."""
        gate, up = self._product(x, self._gate_up, ids).chunk(2, -1)
        return self._product(activated(gate, self._uses_gelu) * up, self._down, ids)

    def _product(self, x: Tensor, formats: dict[str, str | None], ids: Tensor) -> Tensor:
        return joined(
            [
                expert_linear(x, getattr(self, key), ids, FORMATS[format] if format else None)
                for key, format in formats.items()
            ]
        )
