"""Turns a request's tokens into a chat completion, whole or in chunks."""

from __future__ import annotations

import secrets
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

from ..models._prompting import Prompting
from ..models._reply import Detokenizer
from .errors import ApiError
from .parameters import Completion
from .tool_calls import MARKERS, parse_calls
from .worker import Job


class _Cutter:
    """Passes text on until one of `marks` comes, and holds back what may be the start of one."""

    def __init__(self, marks: Sequence[str]) -> None:
        self._marks = marks
        self.held = ""
        self.is_cut = False

    def add(self, piece: str) -> str:
        text = self.held + piece
        if self.is_cut:
            end = 0
        elif found := [at for mark in self._marks if (at := text.find(mark)) >= 0]:
            self.is_cut, end = True, min(found)
        else:
            starts = (
                at for at in range(len(text)) if any(mark.startswith(text[at:]) for mark in self._marks)
            )
            end = next(starts, len(text))
        self.held = text[end:]
        return text[:end]


class Answer:
    def __init__(self, completion: Completion, job: Job, prompting: Prompting, model: str) -> None:
        self._completion, self._job, self._prompting = completion, job, prompting
        self._head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}
        self._count = 0  # of the tokens that are part of the answer; the model may be ahead
        self._finish_reason = "length"
        self._calls: list[dict[str, Any]] = []

    async def whole(self) -> dict[str, Any]:
        content = "".join([piece async for piece in self._content()])
        message: dict[str, Any] = {"role": "assistant", "content": content, "refusal": None}
        if self._calls:
            message |= {"content": content or None, "tool_calls": self._calls}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": self._finish_reason}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": self._usage()}

    async def chunks(self) -> AsyncIterator[dict[str, Any]]:
        head: dict[str, Any] = self._head | {"object": "chat.completion.chunk"}
        if self._completion.streams_usage:
            head["usage"] = None

        def chunk(finish_reason: str | None = None, **delta: Any) -> dict[str, Any]:
            choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
            return head | {"choices": [choice]}

        yield chunk(role="assistant", content="")
        async for piece in self._content():
            if piece:
                yield chunk(content=piece)
        for index, call in enumerate(self._calls):
            yield chunk(tool_calls=[{"index": index, **call}])
        yield chunk(self._finish_reason)
        if self._completion.streams_usage:
            yield head | {"choices": [], "usage": self._usage()}

    def _usage(self) -> dict[str, Any]:
        prompt = len(self._job.request.prompt)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": self._count,
            "total_tokens": prompt + self._count,
            "prompt_tokens_details": {"cached_tokens": min(self._job.request.cached_tokens, prompt)},
        }

    async def _content(self) -> AsyncIterator[str]:
        """The text without its calls, which are held back from their start and read at the end."""
        if (calling := self._completion.calling) is None:
            async for piece in self._text():
                yield piece
            return
        marker = calling.form.marker
        calls, space, is_start = _Cutter([marker] if marker else []), "", True
        calls.held, calls.is_cut = calling.opening, bool(calling.opening)
        async for piece in self._text():
            if is_start and piece.strip():
                is_start = False
                calls.is_cut |= not marker and piece.lstrip().startswith("{")
            text = space + calls.add(piece)
            space = text[len(text.rstrip()) :]  # which is dropped if only calls follow
            yield text.rstrip()
        rest, found = parse_calls(calls.held, calling.form, calling.names)
        self._calls = found if calling.takes_several else found[:1]
        if self._finish_reason == "stop" and found:
            self._finish_reason = "tool_calls"
        elif self._finish_reason == "stop" and calling.opening:
            raise ApiError(500, f"The model wrote no valid call, but {rest[:200]!r}.", "tool_choice")
        yield space + rest if rest or not found else ""

    async def _text(self) -> AsyncIterator[str]:
        request, prompting = self._job.request, self._prompting
        detokenizer, stops = Detokenizer(prompting.decode), _Cutter(self._completion.stops)
        markers = {prompting.tokenizer.find(each): each for each in MARKERS if self._completion.calling}
        is_over = False
        while not (is_over or stops.is_cut):
            token = await self._job.next_token()
            self._count += 1
            is_over = token in request.stop_tokens or self._count == request.most_tokens
            piece = detokenizer.flush() + markers[token] if token in markers else detokenizer.add(token)
            yield stops.add(piece + detokenizer.flush() if is_over else piece)
        if stops.is_cut or token in request.stop_tokens:
            self._finish_reason = "stop"
        if not stops.is_cut:
            yield stops.held
