"""Runs ONNX models: `InferenceSession` as ONNX Runtime does, or `Model` as a module that can be trained."""

from .._api.namespaces import publish
from .._runtime.sources import MemorySource
from ._constants import Stored
from ._graph import Declaration, Graph, Node
from ._module import Model
from ._program import Program
from ._session import InferenceSession, ModelMetadata, NodeArg

__all__ = ["InferenceSession", "Model", "ModelMetadata", "NodeArg"]


publish(globals(), pickled=[Declaration, Graph, MemorySource, Node, Program, Stored])
