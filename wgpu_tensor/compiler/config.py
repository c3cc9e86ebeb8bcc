"""A place for the flags of PyTorch's compiler. Any may be set, and none has an effect."""

from types import SimpleNamespace

__all__ = ["triton"]

triton = SimpleNamespace()
