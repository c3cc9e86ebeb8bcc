"""Readers and writers of the files that weights are kept in."""

from .._api.namespaces import publish
from . import gguf, safetensors
from ._download import download_async

__all__ = ["download_async", "gguf", "safetensors"]


publish(globals())
