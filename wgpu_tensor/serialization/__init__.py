"""Checkpoints in PyTorch's formats: a pickle that describes the object, and the bytes of its storages."""

from .._api.namespaces import publish
from ._loading import get_unsafe_globals_in_checkpoint, load
from ._safe_globals import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from ._saving import save

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "load",
    "safe_globals",
    "save",
]

publish(globals())
