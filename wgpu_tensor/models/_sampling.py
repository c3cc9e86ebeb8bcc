"""Chooses tokens from logits, on their device."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import wgpu_tensor as torch
from wgpu_tensor import Tensor

_LEAST_UNIFORM = 2.0**-25  # half a step of `rand`, whose zero has no logarithm
_WIDEST_FACTOR = 1e30  # well within float32


@dataclass(frozen=True)
class Sampling:
    """Draws from softmax(logits / temperature), cut to `top_k` tokens and then to a share of `top_p`."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"The temperature must be 0 or a positive number, not {self.temperature}.")
        if operator.index(self.top_k) < 0:
            raise ValueError(f"top-k must be a number of tokens, or 0 for all of them, not {self.top_k}.")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top-p must be above 0 and at most 1, not {self.top_p}.")

    def choose(self, logits: Tensor, generators: Sequence[torch.Generator | None]) -> Tensor:
        """Takes (B, ..., vocabulary), and a generator for each of B. Gumbel noise makes a draw one argmax."""
        if not self.temperature:
            return logits.argmax(-1)
        draws = [torch.rand(logits.shape[1:], generator=each, device=logits.device) for each in generators]
        uniform = torch.stack(draws) if len(draws) > 1 else draws[0]
        noise = -(-uniform.clamp(min=_LEAST_UNIFORM).log()).log()
        # Only the ratio matters, and with no factor above 1 no temperature overflows.
        scores = logits * min(1 / self.temperature, 1.0) + noise * min(self.temperature, 1.0)
        if self.top_k or self.top_p < 1:
            scores = scores.masked_fill(logits < self._least_kept(logits), -math.inf)
        return scores.argmax(-1)

    def _least_kept(self, logits: Tensor) -> Tensor:
        vocabulary = logits.shape[-1]
        ranked = logits.topk(min(self.top_k or vocabulary, vocabulary)).values
        if self.top_p == 1:
            return ranked[..., -1:]
        factor = min(max(1 / self.temperature, 1 / _WIDEST_FACTOR), _WIDEST_FACTOR)
        chances = ((ranked - ranked[..., :1]) * factor).softmax(-1)
        # A token is kept while the likelier ones fall short of the share.
        is_kept = chances.cumsum(-1) - chances < self.top_p
        return ranked.where(is_kept, ranked[..., :1]).amin(-1, keepdim=True)
