"""Decides where each node of a graph runs.

PyTorch works out sizes and float64 scalars before the body runs. Afterwards it makes the outputs that are
views, over tensors that were given or downloaded, so they share storage exactly as they would without us.
"""

from __future__ import annotations

import operator

import torch
from torch.fx import Graph, Node

from ._metadata import fills_storage, is_supported, tensors_of, view_chain
from ._operators import function_for

aten = torch.ops.aten

SIZE_QUERIES = {aten.sym_size.int, aten.sym_numel.default}
_STRIDE_QUERIES = {aten.sym_stride.int, aten.sym_storage_offset.default}
_RESTRIDING = {aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default}
_COPIED_VIEWS = {aten.view.dtype, aten.view_as_real.default, aten.view_as_complex.default, aten._conj.default}
_ASSERTIONS = {aten._assert_async.default, aten._assert_async.msg}


class Stages:
    """`first_saved` is the place from which the graph's outputs are read by its backward pass alone."""

    def __init__(self, graph: Graph, first_saved: int | None = None) -> None:
        self.inputs: list[Node] = [node for node in graph.nodes if node.op in ("placeholder", "get_attr")]
        self.outputs = list(graph.output_node().args[0])
        calls = [node for node in graph.nodes if node.op == "call_function"]
        _check_devices(self.inputs)

        restriding = [node for node in calls if node.target in _RESTRIDING | _STRIDE_QUERIES]
        self.sees_strides = bool(restriding)
        # These must lie in storage on the device as they would in PyTorch.
        self.exact = {view_chain(node.args[0])[-1] for node in restriding}
        inexact = {
            f"{node.target} (of this view)" for node in restriding if not _has_exact_storage(node.args[0])
        }

        self._early = {node for node in self.inputs if _holds_numbers(node)}
        for node in calls:
            if inexact or self._is_bookkeeping(node):  # PyTorch alone has the storage that those need
                self._early.add(node)
        self.before = [node for node in calls if node in self._early]
        rest = [node for node in calls if node not in self._early]

        self.saved = set() if first_saved is None or inexact else self._private_outputs(first_saved)
        late = {node for node in rest if node.target in _ASSERTIONS}
        for node in self.outputs:
            if isinstance(node, Node) and node not in self.saved:
                late.update(view_chain(node)[:-1])
        self.after = [node for node in rest if node in late]

        in_body: set[Node] = set()
        for node in reversed(rest):
            if node not in late or node in self.saved or not in_body.isdisjoint(node.users):
                in_body.add(node)
        self.body = [node for node in rest if node in in_body]
        wanted = [*self.outputs, *(each for node in self.after for each in node.all_input_nodes)]
        self.results = [
            node
            for node in dict.fromkeys(wanted)
            if node in in_body and (node not in late or node in self.saved)
        ]

        reasons = {node: reason for node in self.body if (reason := self._why_not_ours(node))}
        self.in_pytorch = set(reasons)
        self.lacking = inexact | set(reasons.values())

    def _is_bookkeeping(self, node: Node) -> bool:
        if node.target in SIZE_QUERIES | _STRIDE_QUERIES and node.args[0].op == "placeholder":
            return True
        if not self._early.issuperset(node.all_input_nodes) or isinstance(
            node.target, torch._ops.HigherOrderOperator
        ):
            return False
        made = tensors_of(node)
        touched = made + [each for operand in node.all_input_nodes for each in tensors_of(operand)]
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        is_double = any(each.dtype is torch.float64 for each in touched)
        return not made or (is_double and not is_random and not any(each.ndim for each in made))

    def _private_outputs(self, first_saved: int) -> set[Node]:
        """The saved tensors whose storage PyTorch's caller never sees."""
        nodes = [
            [each for each in part if isinstance(each, Node)]
            for part in (self.outputs[:first_saved], self.outputs[first_saved:])
        ]
        seen = {*self.inputs, *self._early, *(view_chain(node)[-1] for node in nodes[0])}
        return {
            node
            for node in nodes[1]
            if view_chain(node)[-1] not in seen
            and isinstance(value := node.meta.get("val"), torch.Tensor)
            and is_supported(value)
        }

    def _why_not_ours(self, node: Node) -> str | None:
        if not is_operator(node):
            return None
        if function_for(node) is None:
            return str(node.target)
        made = tensors_of(node)
        operands = {operand: tensors_of(operand) for operand in node.all_input_nodes}
        # Beside a float tensor that has dims, PyTorch too rounds a float64 scalar before it computes.
        rounds = any(each.ndim and each.is_floating_point() for found in operands.values() for each in found)
        for operand, found in operands.items():
            if not (rounds and operand in self._early and found and found[0].dtype is torch.float64):
                made += found
        unsupported = next((each for each in made if not is_supported(each)), None)
        return None if unsupported is None else f"{node.target} ({_kind(unsupported)})"


def is_operator(node: Node) -> bool:
    """Whether a call is one of PyTorch's ops, and not plain Python on numbers or tuples."""
    return isinstance(node.target, torch._ops.OperatorBase) or (
        node.target is not operator.getitem and bool(tensors_of(node))
    )


def _holds_numbers(node: Node) -> bool:
    if node.op == "get_attr" and "val" not in node.meta:
        return False
    return all(each.dtype is torch.float64 and not each.ndim for each in tensors_of(node))


def _has_exact_storage(node: Node) -> bool:
    *views, owner = view_chain(node)
    shared = all(
        each.target not in _COPIED_VIEWS and (not is_operator(each) or function_for(each)) for each in views
    )
    return shared and (owner.op != "call_function" or fills_storage(owner.meta["val"]))


def _kind(tensor: torch.Tensor) -> str:
    if tensor.device.type != "cpu":
        return str(tensor.device)
    return str(tensor.dtype if tensor.layout is torch.strided else tensor.layout).removeprefix("torch.")


def _check_devices(inputs: list[Node]) -> None:
    for tensor in (each for node in inputs for each in tensors_of(node)):
        if tensor.device.type != "cpu":
            raise ValueError(
                f"The wgpu_tensor backend takes CPU tensors, but got one on {tensor.device}. "
                "Leave the model and its inputs on the CPU: the backend uploads them."
            )
