"""The decoding loop: fills a cache from the prompts, then replays one compiled step for each token."""

from __future__ import annotations

import math
import operator
import reprlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ._sampling import Sampling

if TYPE_CHECKING:
    from .llama import Llama

_PREFILL_TOKENS = 512  # at a time, which bounds the memory that a long prompt takes
_CACHE_GRANULE = 256  # so that replies of similar lengths share their plans and buffers


def check_options(max_new_tokens: int, seed: int | None) -> None:
    if operator.index(max_new_tokens) < 1:
        raise ValueError(f"The number of new tokens must be at least 1, not {max_new_tokens}.")
    if seed is not None and not 0 <= operator.index(seed) < 1 << 64:
        raise ValueError(f"The seed must be from 0 to 2**64 - 1, not {seed}.")


class _Request:
    """A checked prompt, the most tokens that may follow it, and the generator that draws them."""

    def __init__(self, model: Llama, prompt: Sequence[int], max_new_tokens: int, seed: int | None) -> None:
        check_options(max_new_tokens, seed)
        self.prompt = _ids(prompt, "A prompt")
        context = model._config.max_position_embeddings
        _check_prompt(self.prompt, model._config.vocab_size, context)
        self.count = min(max_new_tokens, context - len(self.prompt))
        self.generator = None if seed is None else torch.Generator(model.device).manual_seed(seed)


def _ids(given: Iterable[int], subject: str) -> list[int]:
    """As Python's integers, since a tensor's elements would not be found in a set."""
    try:
        return [operator.index(token) for token in given]
    except TypeError:
        raise TypeError(f"{subject} must be a flat list of token ids, not {reprlib.repr(given)}.") from None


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


class TokenStream:
    """An iterator of token ids, both blocking and asynchronous. Each id costs one read-back."""

    def __init__(
        self,
        model: Llama,
        prompt: Sequence[int],
        max_new_tokens: int,
        sampling: Sampling,
        seed: int | None,
        stop_tokens: Collection[int],
    ) -> None:
        self._pending = _decode(model, [_Request(model, prompt, max_new_tokens, seed)], sampling)
        self._stop_tokens = frozenset(_ids(stop_tokens, "stop_tokens"))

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


def generate_batch(
    model: Llama,
    prompts: Sequence[Sequence[int]],
    max_new_tokens: int,
    sampling: Sampling,
    seed: int | Sequence[int] | None,
    stop_tokens: Collection[int],
) -> list[list[int]]:
    seeds = list(seed) if isinstance(seed, Sequence) else [seed] * len(prompts)
    if len(seeds) != len(prompts):
        raise ValueError(f"There are {len(prompts)} prompts, but {len(seeds)} seeds.")
    stop_tokens = frozenset(_ids(stop_tokens, "stop_tokens"))
    requests: list[_Request] = []
    for prompt, own_seed in zip(prompts, seeds, strict=True):
        try:
            requests.append(_Request(model, prompt, max_new_tokens, own_seed))
        except ValueError as error:
            error.add_note(f"In prompt {len(requests) + 1} of the batch.")
            raise
    replies: list[list[int]] = [[] for _ in requests]
    unfinished = list(range(len(requests)))
    steps = _decode(model, requests, sampling)
    while unfinished:
        tokens = next(steps).flatten().tolist()
        for row in unfinished:
            replies[row].append(tokens[row])
        unfinished = [
            row
            for row in unfinished
            if tokens[row] not in stop_tokens and len(replies[row]) < requests[row].count
        ]
    return replies


def _decode(model: Llama, requests: Sequence[_Request], sampling: Sampling) -> Iterator[Tensor]:
    """Yields tokens of shape (B, 1) without reading any. Grad mode is never left changed across a yield.

    The prompts lie in the cache so that all end together, and each step then writes a single slot.
    """
    longest = max(len(each.prompt) for each in requests)
    count = max(each.count for each in requests)
    cache = model._empty_cache(len(requests), math.ceil((longest + count) / _CACHE_GRANULE) * _CACHE_GRANULE)
    starts = [longest - len(each.prompt) for each in requests]
    first_slots = torch.tensor(starts, device=model.device) if any(starts) else None

    def choose(hidden: Tensor) -> Tensor:
        return sampling.choose(model.lm_head(hidden), [each.generator for each in requests])

    def prefill(row: int) -> Tensor:
        prompt = requests[row].prompt
        for start in range(0, len(prompt), _PREFILL_TOKENS):
            end = min(start + _PREFILL_TOKENS, len(prompt))
            ids = torch.tensor([prompt[start:end]], device=model.device)
            own = slice(row, row + 1), slice(None), slice(starts[row], starts[row] + end)
            filled = [(keys[own], values[own]) for keys, values in cache]
            hidden = model.model(ids, torch.arange(start, end, device=model.device), filled)
        return hidden[:, -1:]

    @torch.compile
    @torch.no_grad()
    def step(token: Tensor, slot: Tensor) -> tuple[Tensor, Tensor]:
        return choose(model.model(token, slot, cache, first_slots)), slot + 1

    with torch.no_grad():
        token = choose(torch.cat([prefill(row) for row in range(len(requests))]))
    yield token
    slot = torch.tensor([longest], device=model.device)
    for _ in range(count - 1):
        token, slot = step(token, slot)
        yield token
