"""A model's files under a URL, for loader.js: a tab's counterpart of `find` in demos/pretrained.py."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import page
from pretrained import Config

from wgpu_tensor._runtime.sources import ByteSource, open_source_async
from wgpu_tensor.formats._text import read_text
from wgpu_tensor.models._tokenizers import JavaScriptTokenizer


def _report(name: str, received: int, size: int | None) -> None:
    page.send("progress", [name, received, size])


class Files:
    def __init__(self, url: str) -> None:
        self.url = url

    async def find(self, *names: str) -> ByteSource:
        """Downloads the first of `names` that the model has."""
        for name in names:
            with suppress(FileNotFoundError):
                return await open_source_async(f"{self.url}/{name}", partial(_report, name))
        raise FileNotFoundError(f"{' or '.join(names)} is missing from {self.url}.")

    async def config(self, *names: str) -> Config:
        file = await self.find(*names)
        return Config.parse(read_text(file), file.name)

    async def tokenizer(self) -> JavaScriptTokenizer:
        modules = [await page.import_js(f"vendor/{name}.mjs") for name in ("tokenizers", "jinja")]
        return JavaScriptTokenizer(read_text(await self.find("tokenizer.json")), *modules)
