"""Layers whose weights stay packed in GGUF's blocks, and `quantize`, which gives them to any model."""

from .. import _missing
from ._conversion import quantize
from ._layers import QuantizedEmbedding, QuantizedLinear

__all__ = ["QuantizedEmbedding", "QuantizedLinear", "quantize"]

_missing.explain_in(globals())
