"""`Model`: an ONNX model as a module, whose weights are parameters."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from .. import nn
from .._executors.registry import DeviceLike, executor_for
from .._ops.base.creation import empty
from .._tensor import Tensor
from ._inputs import check_input
from ._loading import load
from ._placement import each_tensor, is_shape_like, uploaded
from ._program import Program
from ._registry import Use


def _place_for(root: nn.Module, name: str) -> tuple[nn.Module, str]:
    """Follows a name's dots, so that the keys of `state_dict` are those of the model that was exported."""
    *path, leaf = (part or "_" for part in name.split("."))
    holder = root
    for part in path:
        while hasattr(holder, part) and type(getattr(holder, part)) is not nn.Module:
            part += "_"
        if not hasattr(holder, part):
            holder.add_module(part, nn.Module())
        holder = getattr(holder, part)
    while hasattr(holder, leaf):
        leaf += "_"
    return holder, leaf


class Model(nn.Module):
    """An ONNX model that takes and returns tensors, with gradients.

    Floating point initializers become parameters, under their names in the file. Scalars, running
    statistics and quantization scales stay fixed. `train()` changes nothing: the graph says what runs.
    """

    def __init__(
        self, path_or_bytes: str | os.PathLike[str] | bytes | Any, *, device: DeviceLike = None
    ) -> None:
        super().__init__()
        executor = executor_for(device)
        self._program = Program(load(path_or_bytes, not executor.is_host).graph)
        self._places = {}
        # It moves with the module, which may have no weights at all.
        self.register_buffer("_whereabouts", empty(0, device=executor.device), persistent=False)
        for stored, (name, uses) in self._program.device_constants().items():
            holder, leaf = self._places[stored] = _place_for(self, name)
            value = stored.load(executor.device)
            if stored.is_initializer and value.is_floating_point() and Use.FIXED not in uses:
                holder.register_parameter(leaf, nn.Parameter(value))
            else:
                holder.register_buffer(leaf, value, persistent=stored.is_initializer)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Takes the inputs in order or by name. Returns the one output, or a tuple of them."""
        graph, executor = self._program.graph, self._whereabouts._executor
        declared = {each.name: each for each in graph.inputs if each.name not in graph.constants}
        inputs = dict(zip(declared, args, strict=False)) | kwargs
        if len(args) + len(kwargs) != len(declared) or inputs.keys() != declared.keys():
            raise TypeError(f"The model takes the inputs {list(declared)}.")
        for name, value in inputs.items():
            if not (declared[name].containers or isinstance(value, Tensor | int | float)):
                raise TypeError(f"The input {name!r} must be a Tensor, not {type(value).__name__}.")
            each_tensor(partial(check_input, declared[name]), value)
            if not is_shape_like(self._program.uses[name]):
                inputs[name] = each_tensor(lambda each: each.to(executor.device), value)
        weights = {stored: getattr(*place) for stored, place in self._places.items()}
        results = self._program.run(inputs, weights, executor, {})
        results = each_tensor(partial(uploaded, executor=executor), results)
        return results[0] if len(results) == 1 else tuple(results)
