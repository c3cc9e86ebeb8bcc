"""Loads and saves safetensors files, as `safetensors.torch` does."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from .. import _core
from .._executors.registry import DeviceLike
from .._runtime.sources import open_source
from .._support.files import atomic_write
from .._tensor import Tensor
from ._safetensors_header import LENGTH_BYTES, METADATA_KEY, list_file, list_shards
from ._stored import DTYPES

__all__ = ["load_file", "save_file"]

_CODES = {dtype: code for code, dtype in DTYPES.items()}


def load_file(filename: str | os.PathLike[str], device: DeviceLike = None) -> dict[str, Tensor]:
    """Streams a file's tensors to `device`, or to the default device.

    The dtypes that WebGPU lacks stay on the CPU: float64, float8, and unsigned ones wider than a byte.
    A `*.index.json` loads the shards that it lists. In the browser, `filename` may also be a URL, or a
    JavaScript File or Blob. A damaged file raises ValueError before anything is loaded.
    """
    source = open_source(filename)
    if source.name.endswith(".json"):
        folder = source.name.removesuffix(os.path.basename(source.name))
        tensors = list_shards(source, lambda shard: open_source(folder + shard))
    else:
        tensors = list_file(source)
    return {name: tensor.load(device) for name, tensor in tensors.items()}


def save_file(
    tensors: Mapping[str, Tensor], filename: str | os.PathLike[str], metadata: Mapping[str, str] | None = None
) -> None:
    """Writes tensors of any device and strides, one at a time. The file appears whole or not at all."""
    _check_contents(tensors, metadata or {})
    # Widest first, so that every tensor is aligned for readers that map the file.
    names = sorted(tensors, key=lambda name: (-tensors[name].dtype.itemsize, name))
    header = _header({name: tensors[name] for name in names}, metadata)
    with atomic_write(filename) as file:
        file.write(len(header).to_bytes(LENGTH_BYTES, "little") + header)
        for name in names:
            file.write(_core.read(tensors[name]).ravel().data)


def _check_contents(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> None:
    if not isinstance(tensors, Mapping):
        raise ValueError(f"save_file: expected a dict of tensors, not {type(tensors).__name__}.")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or name == METADATA_KEY:
            raise ValueError(f"save_file: {name!r} cannot be a tensor's name.")
        if not isinstance(tensor, Tensor):
            raise ValueError(f"save_file: {name!r} is {type(tensor).__name__}, not a tensor.")
        if tensor.dtype not in _CODES:
            raise ValueError(f"save_file: {name!r} is {tensor.dtype}, which safetensors cannot hold.")
    if not isinstance(metadata, Mapping):
        raise TypeError(f"save_file: metadata is a dict of strings, not {type(metadata).__name__}.")
    for key, value in metadata.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(f"save_file: metadata maps strings to strings, not {key!r} to {value!r}.")


def _header(tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None) -> bytes:
    entries: dict[str, Any] = {METADATA_KEY: dict(metadata)} if metadata else {}
    end = 0
    for name, tensor in tensors.items():
        begin, end = end, end + tensor.numel() * tensor.dtype.itemsize
        entries[name] = {
            "dtype": _CODES[tensor.dtype],
            "shape": list(tensor.shape),
            "data_offsets": [begin, end],
        }
    text = json.dumps(entries, separators=(",", ":"), ensure_ascii=False).encode()
    return text + b" " * (-len(text) % 8)
