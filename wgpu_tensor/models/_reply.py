"""Turns a stream of ids into a stream of text, and times it."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

from ._generation import TokenStream
from ._prompting import Prompting

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class FinishedReply(NamedTuple):
    """One answer of a batch. The token that ends it is in `tokens`, but not in `text`."""

    text: str
    tokens: list[int]


class Reply:
    """Gives pieces of text to a `for` or an `async for`, which is what runs the model.

    `text` and `tokens` hold the reply so far. The token that ends it is in `tokens`, but not in `text`.
    """

    def __init__(self, stream: TokenStream, prompting: Prompting, prompt_length: int) -> None:
        self.text = ""
        self.tokens: list[int] = []
        self._stream = stream
        self._prompting = prompting
        self._prompt_length = prompt_length
        self._prefill_seconds = self._decode_seconds = 0.0

    @property
    def prefill_tokens_per_second(self) -> float:
        """The prompt's tokens over the time to the first new one, or 0 until then."""
        return self._prefill_seconds and self._prompt_length / self._prefill_seconds

    @property
    def decode_tokens_per_second(self) -> float:
        """The rate of the tokens after the first, or 0 while there is none."""
        return self._decode_seconds and (len(self.tokens) - 1) / self._decode_seconds

    def __iter__(self) -> Iterator[str]:
        started = time.perf_counter()
        for token in self._stream:
            self._add(token, started)
            yield from self._new_text(is_final=False)
            started = time.perf_counter()
        yield from self._new_text(is_final=True)

    async def __aiter__(self) -> AsyncIterator[str]:
        started = time.perf_counter()
        async for token in self._stream:
            self._add(token, started)
            for piece in self._new_text(is_final=False):
                yield piece
            started = time.perf_counter()
        for piece in self._new_text(is_final=True):
            yield piece

    def _add(self, token: int, started: float) -> None:
        if self.tokens:
            self._decode_seconds += time.perf_counter() - started
        else:
            self._prefill_seconds = time.perf_counter() - started
        self.tokens.append(token)

    def _new_text(self, is_final: bool) -> Iterator[str]:
        # How a token reads depends on its neighbours, and one character may span several tokens.
        text = self._prompting.decode(self.tokens)
        piece = (text if is_final else text.rstrip(_INCOMPLETE))[len(self.text) :]
        if piece:
            self.text += piece
            yield piece
