"""The flags with which scripts choose among PyTorch's kernel libraries. Setting them changes nothing."""

from .. import _missing
from . import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]

_missing.explain_in(globals())
