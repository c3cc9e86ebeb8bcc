"""Chooses tokens from logits, on their device."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import wgpu_tensor as torch
from wgpu_tensor import Tensor

_LEAST_UNIFORM = 2.0**-25  # half a step of `rand`, whose zero has no logarithm
_WIDEST_FACTOR = 1e30  # well within float32
_FEWEST_RANKED = 64


@dataclass(frozen=True)
class Sampling:
    """Draws from softmax(logits / temperature), cut by `top_k`, then `top_p`, then `min_p`."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"The temperature must be 0 or a positive number, not {self.temperature}.")
        if operator.index(self.top_k) < 0:
            raise ValueError(f"top-k must be a number of tokens, or 0 for all of them, not {self.top_k}.")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top-p must be above 0 and at most 1, not {self.top_p}.")
        if not 0 <= self.min_p <= 1:
            raise ValueError(f"min-p must be from 0 to 1, not {self.min_p}.")
        if not 1 / _WIDEST_FACTOR < self.repetition_penalty < _WIDEST_FACTOR:
            raise ValueError(f"The repetition penalty must be positive, not {self.repetition_penalty}.")

    def candidates(self, vocabulary: int) -> int:
        """How many of the likeliest tokens have to be ranked; 0 if none is cut."""
        is_cut = self.temperature and (self.top_k or self.top_p < 1 or self.min_p)
        return min(self.top_k or vocabulary, vocabulary) if is_cut else 0


class Sampler(NamedTuple):
    """A `Sampling` for each row of a batch. Their numbers are data, so one compiled step serves them all."""

    numbers: Tensor | None  # (B, 1, 7), or None if every row just takes the likeliest token
    generators: tuple[torch.Generator | None, ...]  # empty if no row draws
    ranked: int
    cuts_by_chance: bool
    seen: Tensor | None  # (B, 1, vocabulary), if any row has a penalty

    @classmethod
    def of(
        cls,
        samplings: Sequence[Sampling],
        generators: Sequence[torch.Generator | None],
        sequences: Sequence[Sequence[int]],
        vocabulary: int,
        device: torch.device,
    ) -> Sampler:
        draws, seen = any(each.temperature for each in samplings), None
        if any(each.repetition_penalty != 1 for each in samplings):
            flags = np.zeros((len(sequences), 1, vocabulary), bool)
            for row, tokens in zip(flags, sequences, strict=True):
                row[0, tokens] = True
            seen = torch.tensor(flags, device=device)
        elif not draws:
            return cls(None, (), 0, False, None)
        rows = [[_numbers(each, vocabulary)] for each in samplings]
        ranked = max(each.candidates(vocabulary) for each in samplings)
        return cls(
            torch.tensor(rows, dtype=torch.float32, device=device),
            tuple(generators) if draws else (),
            ranked and min(max(1 << (ranked - 1).bit_length(), _FEWEST_RANKED), vocabulary),
            any(each.temperature and (each.top_p < 1 or each.min_p) for each in samplings),
            seen,
        )

    def choose(self, logits: Tensor) -> Tensor:
        """Takes (B, T, vocabulary), and notes the choice as seen. Gumbel noise makes a draw one argmax."""
        if self.numbers is None:
            return logits.argmax(-1)
        penalty, of_logits, of_noise, *cut = self.numbers.split(1, -1)
        if self.seen is not None:
            logits = (logits * penalty).where(logits < 0, logits / penalty).where(self.seen, logits)
        scores = logits
        if self.generators:
            draws = [
                torch.rand(logits.shape[1:], generator=each, device=logits.device) for each in self.generators
            ]
            uniform = torch.stack(draws) if len(draws) > 1 else draws[0]
            scores = logits * of_logits - (-uniform.clamp(min=_LEAST_UNIFORM).log()).log() * of_noise
        if self.ranked:
            scores = scores.masked_fill(logits < self._least_kept(logits, *cut), -math.inf)
        tokens = scores.argmax(-1)
        if self.seen is not None:
            self.seen.logical_or_(torch.arange(logits.shape[-1], device=logits.device) == tokens[..., None])
        return tokens

    def _least_kept(
        self, logits: Tensor, count: Tensor, factor: Tensor, share: Tensor, gap: Tensor
    ) -> Tensor:
        ranked = logits.topk(self.ranked).values
        is_kept = torch.arange(self.ranked, dtype=torch.float32, device=logits.device) < count
        if self.cuts_by_chance:
            scaled = (ranked - ranked[..., :1]) * factor
            chances = scaled.where(is_kept, -math.inf).softmax(-1)
            # A token is kept while the likelier ones fall short of the share.
            is_kept = is_kept & (chances.cumsum(-1) - chances < share) & (scaled >= gap)
        least = ranked.where(is_kept, ranked[..., :1]).amin(-1, keepdim=True)
        return least.where(count > 0, -math.inf)


def _numbers(sampling: Sampling, vocabulary: int) -> list[float]:
    inverse = 1 / sampling.temperature if sampling.temperature else math.inf
    return [
        sampling.repetition_penalty,
        # Only the ratio of these two matters, and with no factor above 1 no temperature overflows.
        min(inverse, 1.0),
        min(sampling.temperature, 1.0),
        sampling.candidates(vocabulary),
        min(max(inverse, 1 / _WIDEST_FACTOR), _WIDEST_FACTOR),
        sampling.top_p if sampling.top_p < 1 else 2.0,  # rounded chances may add up to more than 1
        math.log(sampling.min_p) if sampling.min_p else -math.inf,
    ]
