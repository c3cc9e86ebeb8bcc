"""A model together with its tokenizer and chat template: text in, text out."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

from .._executors.registry import DeviceLike
from ._checkpoints import Checkpoint, check_is_open, open_checkpoint, open_checkpoint_async
from ._folder import FileProgress
from ._generation import TokenStream
from ._messages import Message
from ._prompting import Prompting
from ._reply import FinishedReply, Reply
from ._request import Request
from .llama import Llama


class Chat:
    """Answers messages with `model`, a `Llama`. Make one with `from_pretrained`.

    >>> chat = Chat.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    >>> "".join(chat.reply("What is the capital of France?"))
    'The capital of France is Paris.'
    """

    def __init__(
        self, checkpoint: Checkpoint, device: DeviceLike, js_modules: Sequence[Any] | None = None
    ) -> None:
        check_is_open(checkpoint, "Chat")
        if sys.platform == "emscripten" and js_modules is None:
            raise RuntimeError("In the browser, use `await Chat.from_pretrained_async(..., js_modules=...)`.")
        # The weights come last: everything that can fail cheaply should fail first.
        self._prompting = Prompting(checkpoint.vocabulary(), checkpoint.location, js_modules)
        self.model = Llama(checkpoint, device)

    @classmethod
    def from_pretrained(cls, model: str | os.PathLike[str], *, device: DeviceLike = None) -> Chat:
        """Loads a GGUF file, a folder, or a name on the Hugging Face Hub. Needs the `generate` extra."""
        return cls(open_checkpoint(model), device)

    @classmethod
    async def from_pretrained_async(
        cls,
        model: str | os.PathLike[str],
        *,
        device: DeviceLike = None,
        js_modules: Sequence[Any] | None = None,
        on_progress: FileProgress | None = None,
    ) -> Chat:
        """`from_pretrained` for the browser, where `model` may also be a URL, or a GGUF file's `File`.

        `js_modules` are npm's `@huggingface/tokenizers` and `@huggingface/jinja`, imported, in that order.
        `on_progress(file, bytes_so_far, size_or_none)` follows the browser's downloads.
        """
        return cls(await open_checkpoint_async(model, on_progress), device, js_modules)

    def encode(self, text: str) -> list[int]:
        """The ids of plain text, with no template, after the start token if the model wants one."""
        return self._prompting.encode_plain(text)

    def decode(self, ids: Sequence[int]) -> str:
        """The text of ids, without special tokens."""
        return self._prompting.decode(ids)

    def reply(
        self,
        messages: str | Sequence[Message],
        *,
        max_new_tokens: int = 256,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
    ) -> Reply:
        """Answers a user's text, or a conversation of `{"role": ..., "content": ...}` dicts.

        What it shares with the last reply's conversation is not read again. An option that is None takes the
        model's own default.
        """
        config, prompt = self.model._config, self._prompting.encode(messages)
        sampling = self.model._sampling(temperature, top_k, top_p, min_p, repetition_penalty)
        request = Request(
            config, prompt, max_new_tokens, sampling, seed, self._prompting.stop_tokens, reuses_cache=True
        )
        return Reply(TokenStream(self.model, request), self._prompting, config.max_position_embeddings)

    def reply_batch(
        self,
        conversations: Sequence[str | Sequence[Message]],
        *,
        max_new_tokens: int = 256,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | Sequence[int] | None = None,
    ) -> list[FinishedReply]:
        """Answers several texts or conversations together, each with the `text` and `tokens` of `reply`."""
        if isinstance(conversations, str):
            raise TypeError("reply_batch takes a list of texts or conversations. For one text, use reply.")
        batch = self.model.generate_batch(
            [self._prompting.encode(messages) for messages in conversations],
            max_new_tokens=max_new_tokens,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            min_p=min_p,
            repetition_penalty=repetition_penalty,
            seed=seed,
            stop_tokens=self._prompting.stop_tokens,
        )
        return [FinishedReply(self.decode(tokens), tokens) for tokens in batch]
