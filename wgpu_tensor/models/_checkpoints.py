"""What a model is made from: a folder in Hugging Face's layout, or a GGUF file, whole or split."""

from __future__ import annotations

import os
import posixpath
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Protocol
from urllib.parse import quote, urlsplit

from .._graph.device import device
from .._runtime.sources import ByteSource, is_url, open_source, open_source_async
from ..formats._gguf_header import is_gguf
from ..formats._gguf_parts import part_paths, read_all_parts
from ..formats._text import read_json
from ._config import Config, Settings
from ._folder import (
    CONFIG,
    GENERATION_CONFIG,
    SMALL_FILES,
    WEIGHT_FILES,
    FileProgress,
    Folder,
    HubFolder,
    open_folder,
)
from ._gguf_config import ARCHITECTURE, ROPE_DIVISORS, read_gguf_config
from ._gguf_vocabulary import read_gguf_vocabulary
from ._hub import list_files
from ._json_config import read_config
from ._names import HubName, choose_gguf, gguf_models, hub_name
from ._prompting import Vocabulary, read_vocabulary
from ._sampling_defaults import read_sampling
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
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "self_attn.qkv_proj": "attn_qkv",
    "mlp.gate_up_proj": "ffn_up",
    "mlp.gate.": "ffn_gate_inp.",
    "mlp.experts.gate_proj": "ffn_gate_exps",
    "mlp.experts.up_proj": "ffn_up_exps",
    "mlp.experts.down_proj": "ffn_down_exps",
}
_GEMMA_GGUF_NAMES = _GGUF_NAMES | {
    "post_attention_layernorm": "post_attention_norm",
    "pre_feedforward_layernorm": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
}
# In a multimodal checkpoint, as the releases of transformers have named them.
_VISION_PART = re.compile(r"(model\.)?(vision_tower|multi_modal_projector)\.")
_TEXT_PART = re.compile(r"^(model\.)?language_model\.(model\.)?")


class Checkpoint(Protocol):
    location: str
    config: Config

    def vocabulary(self) -> Vocabulary: ...

    def weights(self, device: device) -> Weights: ...


class _FolderCheckpoint:
    def __init__(self, folder: Folder) -> None:
        self.location = folder.location
        source = folder.require(CONFIG)
        config = read_config(source)
        source = folder.find(GENERATION_CONFIG) or source  # older models have such settings in the latter
        self.config = replace(config, sampling=read_sampling(Settings(read_json(source), source.name)))
        self._folder = folder

    def vocabulary(self) -> Vocabulary:
        return read_vocabulary(self._folder)

    def weights(self, device: device) -> Weights:
        tensors = self._folder.weights()
        if self.config.is_gemma:
            tensors = {
                _text_name(name): each for name, each in tensors.items() if not _VISION_PART.match(name)
            }
        return Weights(tensors, self.location, device, CONFIG)


def _text_name(name: str) -> str:
    return _TEXT_PART.sub("" if "lm_head" in name else "model.", name)


class _GgufCheckpoint:
    def __init__(self, source: ByteSource, open_part: Callable[[str], ByteSource] = open_source) -> None:
        self.location = source.name
        self._header = read_all_parts(source, open_part)
        self.config = read_gguf_config(self._header, source.name)

    def vocabulary(self) -> Vocabulary:
        return read_gguf_vocabulary(self._header.metadata, self.location)

    def weights(self, device: device) -> Weights:
        tensors = {name: each for name, each in self._header.tensors.items() if name not in ROPE_DIVISORS}
        return Weights(
            tensors,
            self.location,
            device,
            "its metadata",
            partial(_gguf_name, _GEMMA_GGUF_NAMES if self.config.is_gemma else _GGUF_NAMES),
            interleaves_pairs=self._header.metadata[ARCHITECTURE] == "llama",
            has_shifted_norms=True,
            stacks_experts=True,
        )


def _gguf_name(names: dict[str, str], name: str) -> str:
    return re.sub("|".join(map(re.escape, names)), lambda part: names[part[0]], name)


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
    if name := hub_name(model):
        if sys.platform != "emscripten":
            return _open_from_hub(name)
        model = _url_of(name, open_source(name.listing_url) if name.quant else None)
    if not _is_gguf_file(model):
        folder = open_folder(model)
        if not (file := _only_gguf(folder.location)):
            return _FolderCheckpoint(folder)
        model = file
    is_path = isinstance(model, str | os.PathLike)
    return _GgufCheckpoint(open_source(os.path.expanduser(model) if is_path else model))


def _only_gguf(folder: str) -> str | None:
    """The model of a local folder that has no weights in Hugging Face's layout."""
    files = [] if is_url(folder) else os.listdir(folder)
    if not gguf_models(files) or (CONFIG in files and any(name in files for name in WEIGHT_FILES)):
        return None
    return os.path.join(folder, choose_gguf(files, folder))


def _open_from_hub(name: HubName) -> Checkpoint:
    repository, revision, file, quant = name
    if quant:
        file = choose_gguf(list_files(repository, revision), repository, quant)
    if not file:
        return _FolderCheckpoint(HubFolder(repository, revision))
    folder, parent = HubFolder(repository, revision, file), posixpath.dirname(file)
    return _GgufCheckpoint(
        folder.require(file), lambda path: folder.require(posixpath.join(parent, os.path.basename(path)))
    )


def _url_of(name: HubName, listing: ByteSource | None) -> str:
    """The browser has no client for the Hub, and reads from its addresses."""
    file = name.file
    if listing:
        files = [each["rfilename"] for each in read_json(listing).get("siblings", [])]
        file = choose_gguf(files, name.repository, name.quant)
    return f"{name.folder_url}/{quote(file)}" if file else name.folder_url


async def open_checkpoint_async(model: Any, on_progress: FileProgress | None) -> Checkpoint:
    """Downloads everything first, so that nothing later has to block."""
    if sys.platform == "emscripten" and (name := hub_name(model)):
        model = _url_of(name, await open_source_async(name.listing_url) if name.quant else None)
    if not is_url(model):
        return open_checkpoint(model)
    if _is_gguf_file(model):
        return await _download_gguf(model, on_progress)
    folder = open_folder(model)
    for file in SMALL_FILES:
        await folder.fetch(file, on_progress)
    checkpoint = _FolderCheckpoint(folder)
    await folder.fetch_weights(on_progress)
    return checkpoint


async def _download_gguf(url: str, on_progress: FileProgress | None) -> Checkpoint:
    async def download(url: str) -> ByteSource:
        report = on_progress and partial(on_progress, os.path.basename(urlsplit(url).path))
        return await open_source_async(url, report)

    def downloaded(url: str) -> ByteSource:
        if url not in parts:
            raise FileNotFoundError(url)
        return parts[url]

    parts = {url: await download(url)}
    with suppress(FileNotFoundError):  # reported later, if the header calls for that part
        for other in part_paths(url):
            parts[other] = parts.get(other) or await download(other)
    return _GgufCheckpoint(parts[url], downloaded)
