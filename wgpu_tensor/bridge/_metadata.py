"""What a graph's nodes say of their values, in the fake tensors that PyTorch traced with."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node

from .._aten import FIRST_RESULT, TABLE
from .._aten.arguments import DTYPES
from .._graph.layout import Shape, layout_of
from ._torch_internals import OperatorBase, OpOverload, tree_leaves

CPU = torch.device("cpu")
_TYPICAL_SIZE = 1009


def tensors_of(node: Node) -> list[torch.Tensor]:
    return [each for each in tree_leaves(node.meta.get("val")) if isinstance(each, torch.Tensor)]


def is_supported(tensor: torch.Tensor, home: torch.device = CPU) -> bool:
    return tensor.dtype in DTYPES and tensor.layout is torch.strided and tensor.device == home


def home_of(graph: Graph) -> torch.device:
    """Where a graph's tensors are: on the first "webgpu" device that it uses, or else on the CPU."""
    values = tree_leaves([node.meta.get("val", node.meta.get("example_value")) for node in graph.nodes])
    devices = (each.device for each in values if isinstance(each, torch.Tensor))
    return next((each for each in devices if each.type == "webgpu"), CPU)


def _example(size: Any) -> int:
    """The size that was traced with. Asking `int()` would make PyTorch specialize the graph to it."""
    if isinstance(size, int):
        return size
    if size.node.hint is not None:
        return int(size.node.hint)
    formula = size.node.expr
    return int(formula.subs(dict.fromkeys(formula.free_symbols, _TYPICAL_SIZE)))


def dim_order(tensor: torch.Tensor) -> Shape:
    """The dims from outermost to innermost in memory, which is the same for all of a graph's sizes."""
    axes = [
        (_example(stride), _example(size)) for stride, size in zip(tensor.stride(), tensor.shape, strict=True)
    ]
    return tuple(sorted(range(tensor.ndim), key=lambda dim: (-axes[dim][0], -axes[dim][1])))


def fills_storage(tensor: torch.Tensor) -> bool:
    layout = layout_of(tuple(map(_example, tensor.shape)), tuple(map(_example, tensor.stride())))
    return layout.dense and _example(tensor.untyped_storage().nbytes()) == layout.numel * tensor.itemsize


def is_operator(node: Node) -> bool:
    """Whether a call is one of PyTorch's ops, and not plain Python on numbers or tuples."""
    if isinstance(node.target, OperatorBase):
        return True
    return node.target is not operator.getitem and bool(tensors_of(node))


def function_for(node: Node) -> Callable[..., Any] | None:
    if node.kwargs.get("generator") is not None:  # only PyTorch can draw from its own generator
        return None
    first_only = FIRST_RESULT.get(node.target)
    if first_only and all(
        each.target is operator.getitem and not (each.args[1] and each.users) for each in node.users
    ):
        return lambda *args, **kwargs: [first_only(*args, **kwargs), *[None] * len(node.meta["val"][1:])]
    return TABLE.get(node.target)


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    return isinstance(node.target, OpOverload) and node.target.is_view


def view_chain(node: Node) -> list[Node]:
    """The node, what it is a view of, and so on up to the owner of the storage."""
    chain = [node]
    while _is_view(chain[-1]):
        chain.append(chain[-1].args[0])
    return chain
