"""The flags with which scripts choose among PyTorch's kernel libraries. They can be set, and change nothing."""

from . import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
