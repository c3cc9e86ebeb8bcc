"""`InferenceSession`: runs a model on arrays, and replays the kernels that it has for their shapes."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._capture.compiled import replayed_if_possible
from .._core import read, read_async
from .._core.mode import changed_mode
from .._executors.interface import Executor
from .._executors.registry import DeviceLike, executor_for
from .._graph import dtypes
from .._graph.host import Array
from .._runtime.sources import Progress
from .._tensor import Tensor
from ._graph import Declaration
from ._inputs import checked_feed
from ._loading import load, load_async
from ._parsing import ParsedModel
from ._placement import each_tensor, is_shape_like, unobserved, uploaded
from ._program import Program
from ._types import UINT16, name_of

_SIGNATURES_KEPT = 64


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size in `shape` is a number, a name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What a file says about itself. `version` is the author's number for the model, not an opset."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _described(declared: Declaration) -> NodeArg:
    text = f"tensor({name_of(declared.code)})"
    for container in reversed(declared.containers):
        text = f"{container}({text})"
    return NodeArg(declared.name, text, list(declared.shape or []))


def _as_array(bits: Array, of: dtypes.dtype, code: int) -> Array:
    if code == UINT16:
        bits = bits.astype(np.uint16)
    if of is not dtypes.bfloat16:
        return np.require(bits, requirements="C")
    from ml_dtypes import bfloat16  # NumPy has no such type of its own

    return np.require(bits, requirements="C").view(bfloat16)


def _shapes_and_dtypes(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_shapes_and_dtypes, value))
    return None if value is None else (value.shape, value.dtype)


class InferenceSession:
    """Runs an ONNX model, with ONNX Runtime's methods.

    `path_or_bytes` may also be a URL or a JavaScript File in the browser. `device` picks the adapter. ONNX
    Runtime's options and providers are accepted, and change nothing. A model that needs anything
    unsupported raises one NotImplementedError that lists it all.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | Any,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        *,
        device: DeviceLike = None,
    ) -> None:
        executor = executor_for(device)
        self._start(load(path_or_bytes, not executor.is_host), executor)

    @classmethod
    async def create_async(
        cls, model: Any, *, device: DeviceLike = None, on_progress: Progress | None = None
    ) -> Self:
        """For browsers that cannot block on a download. `on_progress` gets bytes so far, and the total."""
        session, executor = cls.__new__(cls), executor_for(device)
        session._start(await load_async(model, not executor.is_host, on_progress), executor)
        return session

    def _start(self, model: ParsedModel, executor: Executor) -> None:
        self._executor = executor
        self._metadata = ModelMetadata(**model.metadata)
        self._graph = model.graph
        program = Program(model.graph)
        weights = {each: each.load(executor.device) for each in program.device_constants()}
        self._shape_like = {
            each.name for each in model.graph.inputs if is_shape_like(program.uses[each.name])
        }

        def run(shape_like: dict[str, Any], inputs: dict[str, Any]) -> list[Any]:
            results = program.run(shape_like | inputs, weights, executor, {})
            return each_tensor(lambda each: uploaded(each, executor), results)

        # An LRU cache with one compiled function for each input signature.
        self._run = run
        self._slot: Callable[[Hashable], list[Any]] = functools.lru_cache(_SIGNATURES_KEPT)(lambda key: [])

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no value in the file, in its order."""
        return [_described(each) for each in self._graph.inputs if each.name not in self._graph.constants]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a value in the file."""
        return [_described(each) for each in self._graph.inputs if each.name in self._graph.constants]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order in which `run(None, ...)` returns them."""
        return list(map(_described, self._graph.outputs))

    def get_modelmeta(self) -> ModelMetadata:
        """The producer, descriptions and custom keys that the file records."""
        return self._metadata

    def get_providers(self) -> list[str]:
        """One name, ONNX Runtime's for the kind of device that this session runs on."""
        return ["CPUExecutionProvider" if self._executor.is_host else "WebGpuExecutionProvider"]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        """The named outputs, or all of them, as NumPy arrays. Inputs are arrays or tensors."""

        def fetched(value: Any, code: int) -> Any:
            return each_tensor(lambda each: _as_array(read(each), each.dtype, code), value)

        return [fetched(*each) for each in self._compute(output_names, input_feed)]

    async def run_async(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """`run` for browsers that cannot block, and for models whose shapes do not depend on their data."""

        async def fetched(value: Any, code: int) -> Any:
            if isinstance(value, list):
                return [await fetched(item, code) for item in value]
            return None if value is None else _as_array(await read_async(value), value.dtype, code)

        return [await fetched(*each) for each in self._compute(output_names, input_feed)]

    def _compute(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """Each wanted output, with the code of its declared type."""
        names = [each.name for each in self._graph.outputs]
        codes = {each.name: each.code for each in self._graph.outputs}
        if isinstance(output_names, str) and not set(output_names) <= set(names):
            raise TypeError(f"output_names must be None or a list, such as [{output_names!r}].")
        if unknown := [name for name in output_names or () if name not in names]:
            raise ValueError(f"The model has no output {unknown[0]!r}. Its outputs are {names}.")
        with unobserved(), changed_mode(grad_enabled=False):
            given = checked_feed(self._graph, input_feed)
            shape_like = {
                name: each_tensor(Tensor.cpu, given[name]) for name in given if name in self._shape_like
            }
            inputs = {
                name: each_tensor(lambda each: each.to(self._executor.device), value)
                for name, value in given.items()
                if name not in shape_like
            }
            signature = tuple((name, _shapes_and_dtypes(value)) for name, value in given.items())
            slot = self._slot((signature, repr(each_tensor(Tensor.tolist, list(shape_like.values())))))
            if not slot:
                slot.append(replayed_if_possible(functools.partial(self._run, shape_like), self._executor))
            results = dict(zip(names, slot[0](inputs), strict=True))
        return [(results[name], codes[name]) for name in output_names or names]
