"""Data loading, activation checkpointing, and exchange with other array libraries."""

from .. import _missing
from . import checkpoint, data, dlpack

__all__ = ["checkpoint", "data", "dlpack"]

_missing.explain_in(globals())
