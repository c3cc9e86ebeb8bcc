"""Runs a graph's nodes in order, each on the host or on the device."""

from __future__ import annotations

import struct
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain, repeat
from typing import Any

from .._core import is_tensor
from .._executors.interface import Executor
from .._executors.registry import CPU, able_to_hold
from .._graph import dtypes
from .._ops.random.generator import Generator
from .._tensor import Tensor
from ._constants import Stored
from ._graph import Graph, Node
from ._placement import (
    MOST_HOST_ELEMENTS,
    as_python,
    each_tensor,
    has_doubles,
    host_tensor,
    is_on_host,
    stays_on_host,
    unobserved,
    uploaded,
    uses_in,
)
from ._registry import NOT_COMPUTED, Body, Runs, Use, find

Weights = Mapping[Stored, Tensor]  # the constants that live on the device
_TENSOR_USES = (Use.DATA, Use.OPERAND, Use.FIXED)


class Program:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.uses = uses_in(graph)
        self._steps = [_Step(node) for node in graph.nodes]
        self._on_host = {
            name: each.load("cpu")
            for name, each in graph.constants.items()
            if stays_on_host(each, self.uses[name])
        }
        # A value that nothing holds can be fused away, so each is dropped after its last use.
        last_step = {name: step for step in self._steps for name in (*step.node.reads(), *step.node.outputs)}
        for declared in graph.outputs:
            last_step.pop(declared.name, None)
        for name, step in last_step.items():
            step.last_to_use.append(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.graph,)  # its steps name private functions

    def device_constants(self) -> dict[Stored, tuple[str, set[Use]]]:
        """The name and uses of each constant that `Weights` must hold, those of subgraphs too."""
        constants = self.graph.constants.items()
        found = {each: (name, self.uses[name]) for name, each in constants if name not in self._on_host}
        for step in self._steps:
            for body in step.bodies.values():
                found |= body.device_constants()
        return found

    def run(
        self, inputs: Mapping[str, Any], weights: Weights, executor: Executor, outer: Mapping[str, Any]
    ) -> list[Any]:
        own = {name: weights.get(each) for name, each in self.graph.constants.items()}
        own |= {**self._on_host, **inputs}
        values = ChainMap(own, outer)  # type: ignore[arg-type]  # only the first is written
        for step in self._steps:
            try:
                own.update(zip(step.node.outputs, step.run(values, weights, executor), strict=False))
            except Exception as error:
                error.add_note(f"In the {step.node.op} node {step.node.name or step.node.outputs!r}.")
                raise
            for name in step.last_to_use:
                own.pop(name, None)
        return [values[each.name] for each in self.graph.outputs]

    def as_body(
        self, weights: Weights, executor: Executor, outer: Mapping[str, Any], *inputs: Any
    ) -> list[Any]:
        if len(inputs) != len(self.graph.inputs):
            raise ValueError(f"a subgraph takes {len(self.graph.inputs)} inputs, but gets {len(inputs)}")
        names = (each.name for each in self.graph.inputs)
        return self.run(dict(zip(names, inputs, strict=True)), weights, executor, outer)


class _Step:
    def __init__(self, node: Node) -> None:
        found = find(node)
        assert found is not None
        self.node = node
        self.last_to_use: list[str] = []
        self.bodies = {
            name: Program(each) for name, each in node.attributes.items() if isinstance(each, Graph)
        }
        self._operator = found
        self._parameters = found.inputs(len(node.inputs))
        self._tensors = {
            name: each.load("cpu") for name, each in node.attributes.items() if isinstance(each, Stored)
        }
        self._attributes = dict(node.attributes)
        if "seed" in node.attributes:
            bits = int.from_bytes(struct.pack("<d", node.attributes["seed"]))
            self._attributes["seed"] = Generator().manual_seed(bits)

    def run(self, values: Mapping[str, Any], weights: Weights, executor: Executor) -> Sequence[Any]:
        inputs = [values[name] if name else None for name in self.node.inputs[: len(self._parameters)]]
        uses = [each.use for each in self._parameters]
        inputs = [_converted(value, use) for value, use in zip(inputs, uses, strict=True)]
        bodies = {
            name: Body(partial(each.as_body, weights, executor, values), each.graph.outputs)
            for name, each in self.bodies.items()
        }
        runs = self._operator.runs
        if executor.is_host or runs is Runs.IN_PYTHON:
            return self._call(inputs, self._tensors | bodies, executor)

        upload = partial(uploaded, executor=executor)
        data: list[Any] = [value for value, use in zip(inputs, uses, strict=True) if use in _TENSOR_USES]
        # An exponent is the one operand whose type need not be the result's, and a scalar passes as a number.
        in_double = has_doubles(data[:1] if self.node.op == "Pow" and not data[1].ndim else data)
        if runs is Runs.WHERE_ITS_INPUTS_ARE and (in_double or is_on_host(data)):
            inputs = [
                each_tensor(_beside_doubles, value) if use in _TENSOR_USES else value
                for value, use in zip(inputs, uses, strict=True)
            ]
            with unobserved():
                results = self._call(inputs, self._tensors, CPU)
            return each_tensor(lambda each: upload(each) if _belongs_on_device(each) else each, list(results))
        inputs = [_as_device_operand(value, use, upload) for value, use in zip(inputs, uses, strict=True)]
        return self._call(inputs, {name: upload(each) for name, each in self._tensors.items()}, executor)

    def _call(self, inputs: list[Any], attributes: dict[str, Any], executor: Executor) -> Sequence[Any]:
        named, parameters = self._attributes | attributes, self._operator.parameters
        supplied = {"outputs": len(self.node.outputs), "device": executor.device}
        named |= {name: value for name, value in supplied.items() if name in parameters}
        positional = []
        for (name, _), value in zip(self._parameters, inputs, strict=True):
            if name and value is None:  # left out, or an empty optional
                default = parameters[name].default
                value = named.get(name, None if default is parameters[name].empty else default)
            named.pop(name, None)
            positional.append(value)
        result = self._operator.function(*positional, **named)
        results = result if isinstance(result, tuple) else (result,)
        for name, each in zip(self.node.outputs, chain(results, repeat(NOT_COMPUTED)), strict=False):
            if each is NOT_COMPUTED and name:
                raise NotImplementedError(f"{self.node.op}'s output {name!r} is not supported")
        return results


def _converted(value: Any, use: Use) -> Any:
    if value is not None and use is Use.KNOWN and not is_on_host(value):
        return host_tensor(as_python(value), value.dtype)
    if value is None or use not in (Use.NUMBER, Use.NUMBERS):
        return value
    if use is Use.NUMBER and value.numel() != 1:
        raise ValueError(f"expected one number, but got a tensor of shape {tuple(value.shape)}")
    numbers = [as_python(value)]
    for _ in range(value.ndim):
        numbers = [number for row in numbers for number in row]
    return numbers[0] if use is Use.NUMBER else numbers


def _beside_doubles(value: Tensor) -> Tensor:
    if is_on_host(value):
        return value
    able_to_hold(dtypes.float64, value._executor, warn=True)
    return value.cpu()


def _as_device_operand(value: Any, use: Use, upload: Callable[[Tensor], Tensor]) -> Any:
    if (
        use is Use.OPERAND
        and is_tensor(value)
        and is_on_host(value)
        and not (value.ndim or value.requires_grad)
    ):
        return as_python(value)
    return each_tensor(upload, value) if use in _TENSOR_USES else value


def _belongs_on_device(value: Tensor) -> bool:
    return value.numel() > MOST_HOST_ELEMENTS and bool(value.dtype._kind)
