"""Data loading, activation checkpointing, and exchange with other array libraries."""

from .._api.namespaces import publish
from . import checkpoint, data, dlpack

__all__ = ["checkpoint", "data", "dlpack"]

publish(globals())
