"""Answers the questions that scripts ask before they choose "mps", another spelling of "webgpu"."""

from ..webgpu import is_available

__all__ = ["is_available", "is_built"]


def is_built() -> bool:
    """True on every platform."""
    return True
