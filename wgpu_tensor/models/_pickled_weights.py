"""Lists the tensors of `pytorch_model.bin`, through the loader that runs no code from a file."""

from __future__ import annotations

import io
import os
import pickle
import re
import sys
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._graph.host import Array
from .._runtime.sources import ByteSource, FileSource, _HostSource
from ..formats._refusals import refuse_lfs_pointer
from ..formats._stored import StoredTensor
from ..formats._text import read_json
from ..serialization._format import BadCheckpoint, Unsupported

_SHARD_NAME = re.compile(r"[\w.-]+\.bin")  # so a shard always lies beside its index


def read_pickle_index(index: ByteSource) -> dict[str, str]:
    """The name of the shard that holds each tensor."""
    shard_of = read_json(index).get("weight_map")
    if not isinstance(shard_of, dict):
        raise ValueError(f"{index.name} has no 'weight_map' object, so it is not an index of shards.")
    for shard in shard_of.values():
        if not (isinstance(shard, str) and _SHARD_NAME.fullmatch(shard)):
            raise ValueError(f"{index.name} names the shard {shard!r}, not a .bin file in its own folder.")
    return shard_of


def list_pickle(source: ByteSource) -> dict[str, StoredTensor]:
    refuse_lfs_pointer(source)
    can_map = isinstance(source, FileSource) and sys.platform != "emscripten"
    file: Any = source.name if can_map else io.BufferedReader(_SourceFile(source))
    try:
        state = torch.load(file, "cpu", weights_only=True, mmap=can_map)
    except (pickle.UnpicklingError, BadCheckpoint, Unsupported) as error:
        # Without `load`'s advice, whose options do not exist here.
        raise ValueError(str(error).partition(" By default load()")[0]) from None
    if not isinstance(state, dict) or not all(
        isinstance(name, str) and type(each) in (Tensor, torch.nn.Parameter) for name, each in state.items()
    ):
        raise ValueError(f"{source.name} is not a dict of named tensors.")
    # Tied weights get one source, by which they are known later.
    sources: dict[Hashable, _TensorSource] = {}
    tensors = {}
    for name, tensor in state.items():
        view = tensor._cell, tensor._offset, tensor.shape, tensor.stride()
        shared = sources.setdefault(view, _TensorSource(tensor, source.name))
        tensors[name] = StoredTensor(shared, 0, tuple(tensor.shape), tensor.dtype)
    return tensors


class _TensorSource(_HostSource):
    def __init__(self, tensor: Tensor, name: str) -> None:
        self._tensor = tensor
        self.name, self.size = name, tensor.numel() * tensor.dtype.itemsize

    @cached_property
    def _bytes(self) -> Array:
        """Made only once the shape has been checked, since an expanded tensor can be of any size."""
        return self._tensor.detach().contiguous().flatten().view(torch.uint8).numpy()

    def read(self, offset: int, length: int) -> bytes:
        return self._bytes[offset : offset + length].tobytes()


class _SourceFile(io.RawIOBase):
    def __init__(self, source: ByteSource) -> None:
        self._source, self._position, self.name = source, 0, source.name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._source.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(self._position, min(len(buffer), self._source.size - self._position))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
