"""Pretrained language models, written in the public API."""

from .._api.namespaces import publish
from ._chat import Chat
from ._chat_data import read_chats
from ._config import Config
from ._finetuning import FineTuning
from ._linear import _FloatLinear, _PackedParts
from ._lora import _LoraLinear, load_adapter, remove_adapter
from .llama import Llama

__all__ = ["Chat", "FineTuning", "Llama", "load_adapter", "read_chats", "remove_adapter"]


publish(globals(), pickled=[Config, _FloatLinear, _LoraLinear, _PackedParts])
