"""Checkpoints in PyTorch's zip format: a pickle that describes the object, and one record per storage."""

from .._api.namespaces import publish
from ._loading import load
from ._saving import save

__all__ = ["load", "save"]

publish(globals())
