"""The decoding loop: fills a cache from the prompt, then replays one compiled step for each token."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import wgpu_tensor as torch
from wgpu_tensor import Tensor

if TYPE_CHECKING:
    from .llama import Llama

_PREFILL_TOKENS = 512  # at a time, which bounds the memory that a long prompt takes
_CACHE_GRANULE = 256  # so that replies of similar lengths share their plans and buffers
_LEAST_UNIFORM = 2.0**-25  # half a step of `rand`, whose zero has no logarithm


def check_options(max_new_tokens: int, temperature: float, seed: int | None) -> None:
    if operator.index(max_new_tokens) < 1:
        raise ValueError(f"The number of new tokens must be at least 1, not {max_new_tokens}.")
    if not 0 <= temperature < math.inf:
        raise ValueError(f"The temperature must be 0 or a positive number, not {temperature}.")
    if seed is not None and not 0 <= operator.index(seed) < 1 << 64:
        raise ValueError(f"The seed must be from 0 to 2**64 - 1, not {seed}.")


def _check_prompt(prompt: list[int], vocabulary: int, context: int) -> None:
    if not prompt:
        raise ValueError("The prompt is empty.")
    if len(prompt) >= context:
        raise ValueError(
            f"The prompt is too long: it has {len(prompt)} tokens, and the model's context holds {context}, "
            "the reply included."
        )
    for token in prompt:
        if not 0 <= token < vocabulary:
            raise ValueError(f"The prompt has token {token}, outside the model's vocabulary of {vocabulary}.")


def sample(logits: Tensor, temperature: float, generator: torch.Generator | None) -> Tensor:
    """Draws from softmax(logits / temperature). Adding Gumbel noise makes that one argmax."""
    if temperature:
        uniform = torch.rand(logits.shape, generator=generator, device=logits.device)
        noise = -(-uniform.clamp(min=_LEAST_UNIFORM).log()).log()
        # Only the ratio matters, and with no factor above 1 no temperature overflows.
        logits = logits * min(1 / temperature, 1.0) + noise * min(temperature, 1.0)
    return logits.argmax(-1)


class TokenStream:
    """An iterator of token ids, both blocking and asynchronous. Each id costs one read-back."""

    def __init__(
        self,
        model: Llama,
        prompt: Sequence[int],
        max_new_tokens: int,
        temperature: float,
        seed: int | None,
        stop_tokens: Collection[int],
    ) -> None:
        check_options(max_new_tokens, temperature, seed)
        prompt = [operator.index(token) for token in prompt]
        context = model._config.max_position_embeddings
        _check_prompt(prompt, model._config.vocab_size, context)
        generator = None if seed is None else torch.Generator(model.device).manual_seed(seed)
        count = min(max_new_tokens, context - len(prompt))
        self._pending = _decode(model, prompt, count, temperature, generator)
        self._stop_tokens = frozenset(stop_tokens)

    def __iter__(self) -> TokenStream:
        return self

    def __next__(self) -> int:
        return self._accept(int(next(self._pending)))

    def __aiter__(self) -> TokenStream:
        return self

    async def __anext__(self) -> int:
        token = next(self._pending, None)
        if token is None:
            raise StopAsyncIteration
        return self._accept((await token.numpy_async()).item())

    def _accept(self, token: int) -> int:
        if token in self._stop_tokens:
            self._pending = iter(())  # which frees the cache
        return token


def _decode(
    model: Llama, prompt: list[int], count: int, temperature: float, generator: torch.Generator | None
) -> Iterator[Tensor]:
    """Yields `count` tokens without reading any. Grad mode is never left changed across a yield."""
    cache = model._empty_cache(math.ceil((len(prompt) + count) / _CACHE_GRANULE) * _CACHE_GRANULE)

    def choose(hidden: Tensor) -> Tensor:
        return sample(model.lm_head(hidden[:, -1:]), temperature, generator)  # (1, 1)

    @torch.no_grad()
    def prefill() -> Tensor:
        for start in range(0, len(prompt), _PREFILL_TOKENS):
            end = min(start + _PREFILL_TOKENS, len(prompt))
            ids = torch.tensor([prompt[start:end]], device=model.device)
            filled = [(keys[:, :, :end], values[:, :, :end]) for keys, values in cache]
            hidden = model.model(ids, torch.arange(start, end, device=model.device), filled)
        return choose(hidden)

    @torch.compile
    @torch.no_grad()
    def step(token: Tensor, slot: Tensor) -> tuple[Tensor, Tensor]:
        return choose(model.model(token, slot, cache)), slot + 1

    token = prefill()
    yield token
    slot = torch.tensor([len(prompt)], device=model.device)
    for _ in range(count - 1):
        token, slot = step(token, slot)
        yield token
