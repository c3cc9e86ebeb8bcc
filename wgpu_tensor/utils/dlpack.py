"""Exchanges copies of tensors with other array libraries."""

from .._tensor.interchange import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
