"""ONNX's operators, a family to a file. `_registry.py` says how they are declared."""

from . import arithmetic, control, shapes

__all__ = ["arithmetic", "control", "shapes"]
