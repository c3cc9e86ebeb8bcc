"""Pretrained language models, written in the public API."""

from .._api.namespaces import publish
from ._chat import Chat
from ._config import Config
from ._linear import _FloatLinear, _PackedParts
from .llama import Llama

__all__ = ["Chat", "Llama"]


publish(globals(), pickled=[Config, _FloatLinear, _PackedParts])
