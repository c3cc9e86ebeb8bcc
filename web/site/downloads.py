"""Finds and loads a page's model, for loader.js: a tab's counterpart of `find` in demos/pretrained.py."""

from __future__ import annotations

import asyncio
import json
import traceback
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Any

import js
import page
from pretrained import Config, decode_text

import wgpu_tensor as torch
from wgpu_tensor.formats import download_async
from wgpu_tensor.models import Chat
from wgpu_tensor.models._names import hub_name

_loading: set[asyncio.Task[Any]] = set()


async def unless_cancelled(loading: Awaitable[Any]) -> Any:
    """The model, once the GPU is known to hold it, or None after `cancel`."""
    _loading.add(task := asyncio.current_task())
    try:
        model = await loading
        await torch.rand(1).numpy_async()  # a browser reports a lack of memory at the next read
        return model
    except asyncio.CancelledError:
        return None
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # which hold the weights that were loaded so far
        raise
    finally:
        _loading.remove(task)


def cancel() -> None:
    for task in _loading:
        task.cancel()


def _report(name: str, received: int, size: int | None) -> None:
    page.send("progress", [name, received, size])


def address(text: str) -> str:
    """The absolute URL of an address that the visitor typed."""
    if not js.URL.canParse(text, page.url(".")) or not page.url(text).startswith(("http://", "https://")):
        raise ValueError(f"{text} is neither a name on Hugging Face, such as OWNER/MODEL, nor a web address.")
    return page.url(text)


async def load_chat(model: Any) -> Chat:
    """`model` is a name on the Hub, an address or a File."""
    if isinstance(model, str) and not hub_name(model):
        model = address(model)
    modules = [await page.import_js(f"vendor/{name}.mjs") for name in ("tokenizers", "jinja")]
    return await Chat.from_pretrained_async(model, js_modules=modules, on_progress=_report)


class Files:
    """Those of a repository on the Hub, or of a folder at an address."""

    def __init__(self, model: str) -> None:
        name = hub_name(model)
        self.url = name.folder_url if name else address(model).rstrip("/")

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
