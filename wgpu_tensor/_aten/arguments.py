"""PyTorch's constants as ours."""

from __future__ import annotations

import torch

from .._graph import dtypes
from .._graph.layout import memory_format

DTYPES = {getattr(torch, name): each for name, each in dtypes.BY_NAME.items() if each._kind}  # a GPU's
TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}
MEMORY_FORMATS = {getattr(torch, each.name): each for each in memory_format}
NARROWER = {torch.float64: torch.float32, torch.complex128: torch.complex64}
IRRELEVANT_KEYWORDS = frozenset(["layout", "pin_memory", "non_blocking", "implicit", "sparse_grad"])


def narrowed(tensor: torch.Tensor) -> torch.Tensor:
    """Narrows a double-precision scalar, for an op that would round it anyway."""
    return tensor.to(NARROWER[tensor.dtype]) if tensor.dtype in NARROWER else tensor
