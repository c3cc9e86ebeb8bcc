"""Checkpoints in PyTorch's zip format: a pickle that describes the object, and one record per storage."""

from .. import _missing
from ._loading import load
from ._saving import save

__all__ = ["load", "save"]

_missing.explain_in(globals())
