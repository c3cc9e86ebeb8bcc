"""What a model is made from: a folder in Hugging Face's layout, or one GGUF file."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import Any, Protocol
from urllib.parse import urlsplit

from .._graph.device import device
from .._runtime.sources import ByteSource, is_url, open_source, open_source_async
from ..formats._gguf_header import is_gguf, read_header
from ._config import Config, read_config
from ._folder import CONFIG, SMALL_FILES, FileProgress, Folder, open_folder
from ._gguf_config import ARCHITECTURE, ROPE_DIVISORS, read_gguf_config
from ._gguf_vocabulary import read_gguf_vocabulary
from ._prompting import Vocabulary, read_vocabulary
from ._weights import Weights

# The parts of a tensor's name in Hugging Face's checkpoints, and in GGUF.
_GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.layers": "blk",
    "model.norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


class Checkpoint(Protocol):
    location: str
    config: Config

    def vocabulary(self) -> Vocabulary: ...

    def weights(self, device: device) -> Weights: ...


class _FolderCheckpoint:
    def __init__(self, folder: Folder) -> None:
        self.location = folder.location
        self.config = read_config(folder.require(CONFIG))
        self._folder = folder

    def vocabulary(self) -> Vocabulary:
        return read_vocabulary(self._folder)

    def weights(self, device: device) -> Weights:
        return Weights(self._folder.weights(), self.location, device, CONFIG)


class _GgufCheckpoint:
    def __init__(self, source: ByteSource) -> None:
        self.location = source.name
        self._header = read_header(source)
        self.config = read_gguf_config(self._header, source.name)

    def vocabulary(self) -> Vocabulary:
        return read_gguf_vocabulary(self._header.metadata, self.location)

    def weights(self, device: device) -> Weights:
        tensors = {name: each for name, each in self._header.tensors.items() if name != ROPE_DIVISORS}
        interleaves = self._header.metadata[ARCHITECTURE] == "llama"
        return Weights(tensors, self.location, device, "its metadata", _gguf_name, interleaves)


def _gguf_name(name: str) -> str:
    return re.sub("|".join(map(re.escape, _GGUF_NAMES)), lambda part: _GGUF_NAMES[part[0]], name)


def _is_gguf_file(model: Any) -> bool:
    if not isinstance(model, str | os.PathLike):
        return True  # a browser's File, which cannot be a folder
    path = urlsplit(model).path if isinstance(model, str) and is_url(model) else os.path.expanduser(model)
    if path.lower().endswith(".gguf"):
        return not os.path.isdir(path)
    return os.path.isfile(path) and is_gguf(open_source(path))  # Ollama's files have no suffix


def check_is_open(checkpoint: object, maker: str) -> None:
    if isinstance(checkpoint, str | os.PathLike):
        raise TypeError(f"To load a model by its name or path, use {maker}.from_pretrained({checkpoint!r}).")


def open_checkpoint(model: Any) -> Checkpoint:
    if not _is_gguf_file(model):
        return _FolderCheckpoint(open_folder(model))
    is_path = isinstance(model, str | os.PathLike)
    return _GgufCheckpoint(open_source(os.path.expanduser(model) if is_path else model))


async def open_checkpoint_async(model: Any, on_progress: FileProgress | None) -> Checkpoint:
    """Downloads everything first, so that nothing later has to block."""
    if not is_url(model) and _is_gguf_file(model):
        return open_checkpoint(model)
    if _is_gguf_file(model):
        report = on_progress and partial(on_progress, os.path.basename(urlsplit(model).path))
        return _GgufCheckpoint(await open_source_async(model, report))
    folder = open_folder(model)
    for name in SMALL_FILES:
        await folder.fetch(name, on_progress)
    checkpoint = _FolderCheckpoint(folder)
    await folder.fetch_weights(on_progress)
    return checkpoint
