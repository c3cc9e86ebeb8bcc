"""Keeps shapes, axes and what is computed from them on the host, so that nothing has to be read back.

A value on the host is a CPU tensor. Work on it is hidden from `compile`, for which it is a constant.
Doubles are there too. Those that come from the device cost a read-back, which rules a replay out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from .._core import adopted, holding, is_tensor, lacks_dtype, read
from .._core.mode import changed_mode
from .._executors.interface import Executor
from .._graph.dtypes import dtype
from .._graph.layout import contiguous
from .._ops.base.creation import tensor
from .._tensor import Tensor
from ._constants import Stored
from ._graph import Graph
from ._registry import Runs, Use, find

MOST_HOST_ELEMENTS = 1024
_READ = {Use.NUMBER, Use.NUMBERS, Use.KNOWN}


def uses_in(graph: Graph) -> dict[str, set[Use]]:
    """How each value is used in the end. What only feeds a shape, say, is used as that shape is."""
    uses: dict[str, set[Use]] = defaultdict(set)
    for declared in graph.outputs:
        uses[declared.name].add(Use.DATA)
    for node in reversed(graph.nodes):
        found = find(node)
        assert found is not None
        onward = set().union(*(uses[name] for name in node.outputs if name))
        if found.runs is not Runs.WHERE_ITS_INPUTS_ARE:
            onward = {Use.DATA}
        for (_, use), name in zip(found.inputs(len(node.inputs)), node.inputs, strict=False):
            uses[name] |= onward - {Use.LIKE} if use in (Use.DATA, Use.OPERAND) else {use}
        for subgraph in node.subgraphs():
            inner = uses_in(subgraph)
            for name in subgraph.captures():
                uses[name] |= inner[name]
    return uses


def is_shape_like(uses: set[Use]) -> bool:
    """Whether a value reaches no result, except as a shape, an axis or the like."""
    return bool(uses & _READ) and uses <= {*_READ, Use.LIKE}


def stays_on_host(constant: Stored, uses: set[Use]) -> bool:
    is_weight = constant.dtype.is_floating_point and constant.dtype._kind and constant.shape
    return constant.count <= MOST_HOST_ELEMENTS and (not is_weight or is_shape_like(uses))


def unobserved() -> AbstractContextManager[None]:
    return changed_mode(trace=None, level=None, autocast=None)


def each_tensor(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Maps a tensor, a sequence of them, or an empty optional."""
    if isinstance(value, list):
        return [each_tensor(function, item) for item in value]
    return function(value) if is_tensor(value) else value


def is_on_host(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(is_on_host, value))
    return not is_tensor(value) or value.is_cpu


def has_doubles(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(has_doubles, value))
    return is_tensor(value) and not value.dtype._kind


def as_python(value: Tensor) -> Any:
    """From the device this is a read-back, which `compile` must see."""
    if not is_on_host(value):
        return value.tolist()
    with changed_mode(trace=None):
        return value.tolist()


def host_tensor(values: Any, of: dtype) -> Tensor:
    with unobserved():
        return tensor(values, dtype=of, device="cpu")


def where_they_are(function: Callable[[list[Tensor]], Any], values: list[Tensor]) -> Any:
    """Calls a function of tensors on the host if they are all there, and else on the device."""
    for executor in (each._executor for each in values if not is_on_host(each)):
        return function([uploaded(each, executor) for each in values])
    with changed_mode(trace=None):
        return function(values)


def uploaded(value: Tensor, executor: Executor) -> Tensor:
    if value._executor is executor:
        return value
    if not value.dtype._kind:
        raise lacks_dtype(value.dtype)
    if value.requires_grad:  # it came from the device, by way of double
        return value.to(executor.device)
    with unobserved():
        distinct = value[tuple(slice(None if stride else 1) for stride in value.stride())]
        bits = read(distinct).ravel()
    return adopted(holding(bits, contiguous(tuple(distinct.shape)), value.dtype, executor)).expand(
        value.shape
    )
