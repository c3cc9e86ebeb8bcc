"""A model's files under a URL, for loader.js: a tab's counterpart of `find` in demos/pretrained.py."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import partial
from typing import Any

import js
import page
from pretrained import Config, decode_text

from wgpu_tensor.formats import download_async


def _report(name: str, received: int, size: int | None) -> None:
    page.send("progress", [name, received, size])


class Files:
    def __init__(self, url: str) -> None:
        self.url = url

    async def find(self, *names: str) -> Any:
        """Downloads the first of `names` that the model has."""
        for name in names:
            with suppress(FileNotFoundError):
                return await download_async(f"{self.url}/{name}", partial(_report, name))
        raise FileNotFoundError(f"{' or '.join(names)} is missing from {self.url}.")

    async def config(self, *names: str) -> Config:
        file = await self.find(*names)
        return Config.parse(decode_text(file.read(0, file.size), file.name), file.name)

    async def tokenizer(self) -> Any:
        """A `Tokenizer` of npm's `@huggingface/tokenizers`."""
        definition = js.JSON.parse(json.dumps(await self.config("tokenizer.json")))
        return (await page.import_js("vendor/tokenizers.mjs")).Tokenizer.new(definition, js.Object.new())
