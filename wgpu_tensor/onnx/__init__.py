"""Runs ONNX models: `InferenceSession` as ONNX Runtime does, or `Model` as a module that can be trained."""

from .. import _missing
from ._module import Model
from ._session import InferenceSession, ModelMetadata, NodeArg

__all__ = ["InferenceSession", "Model", "ModelMetadata", "NodeArg"]

_missing.explain_in(globals())
