"""The flags with which scripts choose among PyTorch's kernel libraries. Setting them changes nothing."""

from .._api.namespaces import publish
from . import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]

publish(globals())
