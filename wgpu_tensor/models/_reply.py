"""Turns a stream of ids into a stream of text, and times it."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from ._generation import TokenStream
from ._prompting import Prompting

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class FinishedReply(NamedTuple):
    """One answer of a batch. The token that ends it is in `tokens`, but not in `text`."""

    text: str
    tokens: list[int]


class Detokenizer:
    """Gives the text that each token adds, and holds a character back until all its bytes have come."""

    def __init__(self, decode: Callable[[Sequence[int]], str]) -> None:
        self._decode = decode
        # How a token reads depends on the one before, so the window starts with tokens that are done.
        self._window: list[int] = []
        self._done_tokens = self._given_characters = 0

    def add(self, token: int) -> str:
        self._window.append(token)
        text = self._decode(self._window)
        piece = text.rstrip(_INCOMPLETE)[self._given_characters :]
        self._given_characters += len(piece)
        if piece and not text.endswith(_INCOMPLETE):
            del self._window[: self._done_tokens]
            self._done_tokens, self._given_characters = len(self._window), len(self._decode(self._window))
        return piece

    def flush(self) -> str:
        """What was held back."""
        piece = self._decode(self._window)[self._given_characters :]
        self._given_characters += len(piece)
        return piece


class Reply:
    """Gives pieces of text to a `for` or an `async for`, which is what runs the model.

    `text` and `tokens` hold the reply so far. The token that ends it is in `tokens`, but not in `text`.
    """

    def __init__(self, stream: TokenStream, prompting: Prompting, context: int) -> None:
        self.text = ""
        self.tokens: list[int] = []
        self._stream, self._request = stream, stream.request
        self._detokenizer = Detokenizer(prompting.decode)
        self._context = context
        self._prefill_seconds = self._decode_seconds = 0.0

    @property
    def finish_reason(self) -> Literal["stop", "length", "context"] | None:
        """An end token, `max_new_tokens`, or a full context. None until then, or if it was closed early."""
        if self.tokens and self.tokens[-1] in self._request.stop_tokens:
            return "stop"
        if self.prompt_tokens + len(self.tokens) == self._context:
            return "context"
        return "length" if len(self.tokens) == self._request.most_tokens else None

    @property
    def prompt_tokens(self) -> int:
        """The length of the whole conversation before this reply."""
        return len(self._request.prompt)

    @property
    def cached_tokens(self) -> int:
        """How many of those were still in the cache, and so were not read again."""
        return self._request.cached_tokens

    @property
    def prefill_tokens_per_second(self) -> float:
        """The tokens that were read over the time to the first new one, or 0 until then."""
        return self._prefill_seconds and (self.prompt_tokens - self.cached_tokens) / self._prefill_seconds

    @property
    def decode_tokens_per_second(self) -> float:
        """The rate of the tokens after the first, or 0 while there is none."""
        return self._decode_seconds and (len(self.tokens) - 1) / self._decode_seconds

    def close(self) -> None:
        """Ends the reply early, and leaves its cache to the next one. So does dropping it."""
        self._stream.close()

    __del__ = close

    def __iter__(self) -> Iterator[str]:
        started = time.perf_counter()
        for token in self._stream:
            if piece := self._add(token, started):
                yield piece
            started = time.perf_counter()
        if piece := self._noted(self._detokenizer.flush()):
            yield piece

    async def __aiter__(self) -> AsyncIterator[str]:
        started = time.perf_counter()
        async for token in self._stream:
            if piece := self._add(token, started):
                yield piece
            started = time.perf_counter()
        if piece := self._noted(self._detokenizer.flush()):
            yield piece

    def _add(self, token: int, started: float) -> str:
        if self.tokens:
            self._decode_seconds += time.perf_counter() - started
        else:
            self._prefill_seconds = time.perf_counter() - started
        self.tokens.append(token)
        return self._noted(self._detokenizer.add(token))

    def _noted(self, piece: str) -> str:
        self.text += piece
        return piece
