"""Runs ONNX models: `InferenceSession` as ONNX Runtime does, or `Model` as a module that can be trained."""

from ._module import Model
from ._session import InferenceSession, ModelMetadata, NodeArg

__all__ = ["InferenceSession", "Model", "ModelMetadata", "NodeArg"]
