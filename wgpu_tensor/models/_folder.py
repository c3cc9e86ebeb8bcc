"""Finds a model's files: on disk, on the Hugging Face Hub, or, in the browser, under a URL."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from .._runtime.sources import ByteSource, is_url, open_source, open_source_async
from ..formats._refusals import refuse_lfs_pointer
from ..formats._safetensors_header import list_file, list_shards, read_index
from ..formats._stored import StoredTensor
from ..formats._text import read_json
from ._hub import Snapshot
from ._pickled_weights import list_pickle, read_pickle_index

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
CHAT_TEMPLATE = "chat_template.jinja"
SMALL_FILES = [
    CONFIG,
    GENERATION_CONFIG,
    TOKENIZER,
    TOKENIZER_CONFIG,
    CHAT_TEMPLATE,
    "special_tokens_map.json",
    "added_tokens.json",
]
_WEIGHTS, _PICKLE = "model.safetensors", "pytorch_model.bin"
_INDEX = ".index.json"  # after the name of the file that shards replace
WEIGHT_FILES = [_WEIGHTS, _WEIGHTS + _INDEX, _PICKLE, _PICKLE + _INDEX]

# Told a file's name, its bytes downloaded so far, and its size if that is known.
FileProgress = Callable[[str, int, int | None], object]


def open_folder(model: str | os.PathLike[str]) -> Folder:
    where = os.path.expanduser(model)
    if os.path.isdir(where) or is_url(where):
        return Folder(where)
    if os.path.isfile(where):
        refuse_lfs_pointer(open_source(where))
    if os.path.exists(where):
        raise NotADirectoryError(
            f"{where} is a file, but not a GGUF file. Name one, or the folder of {CONFIG} and {_WEIGHTS}."
        )
    raise FileNotFoundError(
        f"There is no folder {where!r}, and a name on the Hub looks like OWNER/REPO, OWNER/REPO:QUANT or "
        "OWNER/REPO/FILE.gguf, with an optional @REVISION."
    )


class Folder:
    def __init__(self, location: str) -> None:
        self.location = location
        self._fetched: dict[str, ByteSource | None] = {}

    def _path(self, name: str) -> str:
        return os.path.join(self.location, name)

    def find(self, name: str) -> ByteSource | None:
        if name in self._fetched:
            return self._fetched[name]
        try:
            return open_source(self._path(name))
        except FileNotFoundError:
            return None

    def require(self, name: str) -> ByteSource:
        if source := self.find(name):
            return source
        raise FileNotFoundError(f"{name} is missing from {self.location}.")

    def settings(self, name: str) -> dict[str, Any]:
        """A JSON file that a model may lack."""
        source = self.find(name)
        return read_json(source) if source else {}

    def _find_unsharded(self, name: str) -> ByteSource | None:
        return self.find(name)

    def weights(self) -> dict[str, StoredTensor]:
        if whole := self._find_unsharded(_WEIGHTS):
            return list_file(whole)
        if index := self.find(_WEIGHTS + _INDEX):
            return list_shards(index, self.require)
        if whole := self._find_unsharded(_PICKLE):
            return list_pickle(whole)
        if index := self.find(_PICKLE + _INDEX):
            shards = map(self.require, dict.fromkeys(read_pickle_index(index).values()))
            return {name: each for shard in shards for name, each in list_pickle(shard).items()}
        raise FileNotFoundError(f"{_WEIGHTS} is missing from {self.location}, and so is {_PICKLE}.")

    async def fetch(self, name: str, on_progress: FileProgress | None) -> ByteSource | None:
        """Downloads a file ahead of `find`, which then has no need to block."""
        if not is_url(self.location):
            return self.find(name)
        try:
            self._fetched[name] = await open_source_async(
                self._path(name), on_progress and partial(on_progress, name)
            )
        except FileNotFoundError:
            self._fetched[name] = None
        return self._fetched[name]

    async def fetch_weights(self, on_progress: FileProgress | None) -> None:
        for name, read in (_WEIGHTS, read_index), (_PICKLE, read_pickle_index):
            if await self.fetch(name, on_progress):
                return
            if index := await self.fetch(name + _INDEX, on_progress):
                for shard in dict.fromkeys(read(index).values()):
                    await self.fetch(shard, on_progress)
                return


class HubFolder(Folder):
    """Leaves each file until it is asked for, so that a model that cannot run costs little."""

    def __init__(self, repository: str, revision: str | None, first_file: str = CONFIG) -> None:
        super().__init__(f"{repository}@{revision}" if revision else repository)
        self._snapshot = Snapshot(repository, first_file, revision)

    def _path(self, name: str) -> str:
        return str(self._snapshot.folder / name)

    def find(self, name: str) -> ByteSource | None:
        self._snapshot.fetch(name)
        return super().find(name)

    def _find_unsharded(self, name: str) -> ByteSource | None:
        # Cached shards serve as well as the single file, so whether there is one need not be known.
        return super().find(name) if self._snapshot.is_cached(name + _INDEX) else self.find(name)
