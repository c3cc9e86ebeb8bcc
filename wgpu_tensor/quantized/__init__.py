"""Layers whose weights stay packed in GGUF's blocks, and `quantize`, which gives them to any model."""

from .._api.namespaces import publish
from ._conversion import quantize
from ._layers import QuantizedEmbedding, QuantizedLinear

__all__ = ["QuantizedEmbedding", "QuantizedLinear", "quantize"]

publish(globals())
