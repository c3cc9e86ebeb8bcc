"""One prompt on its way through a model: its checks, and the tokens that it has got so far."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Collection, Iterable, Sequence

from ._config import Config
from ._sampling import Sampling


def check_options(max_new_tokens: int, seed: int | None) -> None:
    if operator.index(max_new_tokens) < 1:
        raise ValueError(f"The number of new tokens must be at least 1, not {max_new_tokens}.")
    if seed is not None and not 0 <= operator.index(seed) < 1 << 64:
        raise ValueError(f"The seed must be from 0 to 2**64 - 1, not {seed}.")


class Request:
    """With `reuses_cache`, the start of the prompt is not read again if the cache still has it."""

    def __init__(
        self,
        config: Config,
        prompt: Sequence[int],
        max_new_tokens: int,
        sampling: Sampling,
        seed: int | None = None,
        stop_tokens: Collection[int] = (),
        reuses_cache: bool = False,
    ) -> None:
        check_options(max_new_tokens, seed)
        self.prompt = _ids(prompt, "A prompt")
        _check_prompt(self.prompt, config.vocab_size, config.max_position_embeddings)
        self.most_tokens = min(max_new_tokens, config.max_position_embeddings - len(self.prompt))
        self.sampling = sampling
        self.seed = seed
        self.stop_tokens = frozenset(_ids(stop_tokens, "stop_tokens"))
        self.reuses_cache = reuses_cache
        self.tokens: list[int] = []
        self.cached_tokens = 0  # of the prompt, that did not have to be read
        self.is_done = False
        self.error: Exception | None = None  # what ended it, if only this request was at fault

    @property
    def sequence(self) -> list[int]:
        return self.prompt + self.tokens

    def accept(self, token: int) -> None:
        self.tokens.append(token)
        self.is_done = token in self.stop_tokens or len(self.tokens) == self.most_tokens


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
