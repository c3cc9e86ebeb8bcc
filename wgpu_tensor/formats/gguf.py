"""Loads GGUF files, of versions 2 and 3. Quantized tensors stay packed."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from .._executors.registry import DeviceLike
from .._graph.block_formats import FORMATS
from .._ops.products.quantized import dequantize
from .._runtime.sources import open_source
from .._tensor import Tensor
from . import _gguf_header
from ._gguf_parts import read_all_parts

__all__ = ["PackedTensor", "load_file", "load_metadata"]


class PackedTensor(NamedTuple):
    """Quantized weights as the file holds them. `QuantizedLinear(*packed)` makes a layer of a matrix."""

    blocks: Tensor  # uint8, of shape (..., bytes per row)
    format: str  # such as "Q4_K"

    def dequantize(self) -> Tensor:
        """The weights in float32."""
        return dequantize(self.blocks, FORMATS[self.format])


def load_file(
    filename: str | os.PathLike[str], device: DeviceLike = None
) -> dict[str, Tensor | PackedTensor]:
    """Streams a file's tensors to `device`, or to the default device. Shapes are in PyTorch's order.

    One part of a split model gives the tensors of all. In the browser, `filename` may also be a URL, or a
    JavaScript File or Blob. A damaged file, or one with a type that is not supported, raises ValueError
    before anything is loaded.
    """
    return {
        name: PackedTensor(stored.load(device), stored.format.name) if stored.format else stored.load(device)
        for name, stored in read_all_parts(open_source(filename)).tensors.items()
    }


def load_metadata(filename: str | os.PathLike[str]) -> dict[str, Any]:
    """A file's keys and values, as Python's numbers, strings and lists."""
    return _gguf_header.read_metadata(open_source(filename))
