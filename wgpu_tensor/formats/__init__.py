"""Readers and writers of the files that weights are kept in."""

from . import gguf, safetensors
from ._download import download_async

__all__ = ["download_async", "gguf", "safetensors"]
