"""A model together with its tokenizer and chat template: text in, text out."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

from .._devices import DeviceLike
from ._config import read_config
from ._folder import CONFIG, SMALL_FILES, FileProgress, Folder, open_folder
from ._prompting import Message, Prompting
from ._reply import Reply
from .llama import Llama


class Chat:
    """Answers messages with `model`, a `Llama`. Make one with `from_pretrained`.

    >>> chat = Chat.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    >>> "".join(chat.reply("What is the capital of France?"))
    'The capital of France is Paris.'
    """

    def __init__(self, folder: Folder, device: DeviceLike, js_modules: Sequence[Any] | None = None) -> None:
        if sys.platform == "emscripten" and js_modules is None:
            raise RuntimeError("In the browser, use `await Chat.from_pretrained_async(..., js_modules=...)`.")
        # The weights come last: everything that can fail cheaply should fail first.
        read_config(folder.require(CONFIG))
        self._prompting = Prompting(folder, js_modules)
        self.model = Llama(folder, device)

    @classmethod
    def from_pretrained(cls, model: str | os.PathLike[str], *, device: DeviceLike = None) -> Chat:
        """Loads a folder, or a name on the Hugging Face Hub. Needs the `generate` extra."""
        return cls(open_folder(model), device)

    @classmethod
    async def from_pretrained_async(
        cls,
        model: str | os.PathLike[str],
        *,
        device: DeviceLike = None,
        js_modules: Sequence[Any] | None = None,
        on_progress: FileProgress | None = None,
    ) -> Chat:
        """`from_pretrained` for the browser, where `model` may also be a folder's URL.

        `js_modules` are npm's `@huggingface/tokenizers` and `@huggingface/jinja`, imported, in that order.
        `on_progress(file, bytes_so_far, size_or_none)` follows the browser's downloads.
        """
        folder = open_folder(model)
        for name in SMALL_FILES:
            await folder.fetch(name, on_progress)
        read_config(folder.require(CONFIG))
        await folder.fetch_weights(on_progress)
        return cls(folder, device, js_modules)

    def reply(
        self,
        messages: str | Sequence[Message],
        *,
        max_new_tokens: int = 256,
        temperature: float = 0.0,
        seed: int | None = None,
    ) -> Reply:
        """Answers a user's text, or a conversation of `{"role": ..., "content": ...}` dicts."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        prompt = self._prompting.encode(messages)
        stream = self.model.generate(
            prompt,
            max_new_tokens=max_new_tokens,
            temperature=temperature,
            seed=seed,
            stop_tokens=self._prompting.stop_tokens,
        )
        return Reply(stream, self._prompting, len(prompt))
