"""Readers and writers of the files that weights are kept in."""

from . import safetensors

__all__ = ["safetensors"]
