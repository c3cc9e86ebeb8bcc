"""Runs a graph's nodes in order, each with our function or with PyTorch's."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg

from .._aten import RANDOM
from .._aten.arguments import DTYPES, IRRELEVANT_KEYWORDS, MEMORY_FORMATS, narrowed
from .._aten.transfer import download, laid_out, upload
from .._core import run_eagerly
from .._executors.interface import Executor
from .._ops.random.generator import Generator
from .._tensor import Tensor
from ._metadata import dim_order, function_for, is_operator
from ._stages import Stages
from ._torch_internals import tree_map

Values = dict[Node, Any]


def run_in_pytorch(nodes: Iterable[Node], values: Values) -> None:
    for node in nodes:
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        values[node] = node.target(*args, **kwargs)


def downloaded(value: Any, promised: Any) -> Any:
    """`value` with PyTorch's tensors for ours, in the memory order of the fake ones in `promised`."""
    if isinstance(value, list | tuple):
        return [downloaded(*pair) for pair in zip(value, promised, strict=False)]
    return download(laid_out(value, dim_order(promised)), promised) if isinstance(value, Tensor) else value


def _ours(constant: Any) -> Any:
    if isinstance(constant, torch.memory_format):
        return MEMORY_FORMATS[constant]
    return DTYPES[constant] if isinstance(constant, torch.dtype) else constant


class _Step:
    """A node, with its constant arguments as our function takes them."""

    def __init__(self, node: Node, stages: Stages, executor: Executor, generator: Generator) -> None:
        self.node = node
        self.last_to_use: list[Node] = []
        self.function: Callable[..., Any] | None = None
        value = node.meta.get("val")
        self._order = dim_order(value) if node in stages.exact else None
        self._dtype = DTYPES.get(value.dtype) if isinstance(value, torch.Tensor) else None
        if node in stages.in_pytorch:
            return
        keywords = {name: each for name, each in node.kwargs.items() if name not in IRRELEVANT_KEYWORDS}
        self._args, self._kwargs = map_aggregate((node.args, keywords), _ours)
        self.function = function_for(node) if is_operator(node) else node.target
        supplied: dict[str, Any] = {"generator": generator} if node.target in RANDOM else {}
        if is_operator(node) and any(each.name == "device" for each in node.target._schema.arguments):
            supplied |= {"device": executor.device, "dtype": self._dtype}
        self._kwargs = {**self._kwargs, **supplied}

    def compute(self, operand: Callable[[Node], Any]) -> Any:
        assert self.function is not None
        args, kwargs = map_arg((self._args, self._kwargs), operand)
        result = self.function(*args, **kwargs)
        if self._dtype is not None and result.dtype is not self._dtype:
            result = result.to(self._dtype)
        return self.as_promised(result)

    def as_promised(self, result: Any) -> Any:
        return result if self._order is None else laid_out(result, self._order)


class Interpreter:
    """Runs the body of `stages`. `report` is called with the ops that fall back to PyTorch at run time."""

    def __init__(
        self,
        stages: Stages,
        executor: Executor,
        report: Callable[[set[str]], None],
        generator: Generator | None = None,
    ) -> None:
        self._executor = executor
        self._report = report
        self.generator = generator or Generator()
        self._steps = {node: _Step(node, stages, executor, self.generator) for node in stages.body}
        self.is_random = any(step.function and node.target in RANDOM for node, step in self._steps.items())
        # A value that nothing holds can be fused away, so each is dropped after its last use.
        last_step = {
            each: step for node, step in self._steps.items() for each in (*node.all_input_nodes, node)
        }
        for node, step in last_step.items():
            if node not in stages.results:
                step.last_to_use.append(node)

    def run(self, ours: Values, theirs: Values) -> None:
        """Adds each value to the side that computed it. One crosses over when the other side needs it."""
        on_device = functools.partial(self._on_device, ours, theirs)
        for node, step in self._steps.items():
            try:
                if step.function is None or (node.target is operator.getitem and node.args[0] in theirs):
                    self._fall_back(node, ours, theirs)
                else:
                    try:
                        ours[node] = step.compute(on_device)
                    except NotImplementedError as lack:
                        self._report({f"{node.target} ({lack})"})
                        self._fall_back(node, ours, theirs)
            except Exception as error:
                error.add_note(
                    f"In {node.target}, from:\n{node.meta.get('stack_trace') or 'an unknown line'}"
                )
                raise
            for each in step.last_to_use:
                ours.pop(each, None)
                theirs.pop(each, None)

    def _on_device(self, ours: Values, theirs: Values, node: Node) -> Any:
        if node not in ours:
            value = tree_map(self.as_ours, theirs[node])
            ours[node] = self._steps[node].as_promised(value) if node in self._steps else value
        return ours[node]

    def as_ours(self, value: Any) -> Any:
        return upload(narrowed(value), self._executor) if isinstance(value, torch.Tensor) else value

    def as_theirs(self, value: Any, promised: Any) -> Any:
        return downloaded(value, promised)

    def _fall_back(self, node: Node, ours: Values, theirs: Values) -> None:
        run_eagerly("runs an op in PyTorch")
        for each in node.all_input_nodes:
            if each not in theirs:
                theirs[each] = self.as_theirs(ours[each], each.meta.get("val"))
        run_in_pytorch([node], theirs)
