"""Readers and writers of the files that weights are kept in."""

from . import gguf, safetensors

__all__ = ["gguf", "safetensors"]
