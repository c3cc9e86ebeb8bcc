"""Pretrained language models, written in the public API."""

from ._chat import Chat
from .llama import Llama

__all__ = ["Chat", "Llama"]
