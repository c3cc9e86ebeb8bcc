"""Decides where each node of a graph runs.

PyTorch works out sizes and float64 scalars before the body runs. Afterwards it makes the outputs that are
views, over tensors that were given or downloaded, so they share storage exactly as they would without us.
In a graph on the "webgpu" device, whatever is on the CPU is left to PyTorch too.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from .._aten.arguments import NARROWER
from ._metadata import CPU, fills_storage, function_for, is_operator, is_supported, tensors_of, view_chain
from ._torch_internals import OpOverload

aten = torch.ops.aten

SIZE_QUERIES = {aten.sym_size.int, aten.sym_numel.default}
_STRIDE_QUERIES = {aten.sym_stride.int, aten.sym_storage_offset.default}
_READS_STRIDES = {aten.as_strided.default, aten.as_strided_scatter.default, *_STRIDE_QUERIES}
_COPIED_VIEWS = {aten.view.dtype, aten.view_as_real.default, aten.view_as_complex.default, aten._conj.default}
_ASSERTIONS = {aten._assert_async.default, aten._assert_async.msg}


class Stages:
    """Splits a graph into `before`, `body` and `after`. Outputs from `first_saved` on are for backward."""

    def __init__(self, graph: Graph, first_saved: int | None = None, home: torch.device = CPU) -> None:
        self._home = home
        self.inputs: list[Node] = [node for node in graph.nodes if node.op in ("placeholder", "get_attr")]
        self.outputs: list[Any] = list(graph.output_node().args[0])
        calls = [node for node in graph.nodes if node.op == "call_function"]
        _check_devices(self.inputs)

        stride_readers = [node for node in calls if node.target in _READS_STRIDES]
        # An op reads the strides of these, so they must have PyTorch's exact layout on the device.
        self.exact = {view_chain(node.args[0])[-1] for node in stride_readers}
        self.unsupported = {
            f"{node.target} (and its whole graph)" for node in stride_readers if not _can_be_exact(node)
        }
        self._early = {*self.inputs, *calls} if self.unsupported else _host_scalars(self.inputs, calls)
        if home != CPU:
            self._early |= _off_device(self.inputs, calls, self._early)
        self.before = [node for node in calls if node in self._early]
        rest = [node for node in calls if node not in self._early]

        late = {node for node in rest if node.target in _ASSERTIONS}
        asserted = [node.args[0] for node in late]
        self.saved = set() if first_saved is None else self._private_outputs(first_saved, asserted)
        for node in _nodes(self.outputs) - self.saved:
            late.update(view_chain(node)[:-1])
        self.after = [node for node in rest if node in late]

        in_body: set[Node] = set()
        for node in reversed(rest):
            if node not in late or not in_body.isdisjoint(node.users):
                in_body.add(node)
        self.body = [node for node in rest if node in in_body]
        wanted = _nodes(self.outputs).union(*(node.all_input_nodes for node in self.after))
        self.results = [node for node in self.body if node in wanted and node not in late]

        reasons = {node: reason for node in self.body if (reason := self._fallback_reason(node))}
        self.in_pytorch = set(reasons)
        self.unsupported.update(reason for node, reason in reasons.items() if not self._is_elsewhere(node))

    def _is_elsewhere(self, node: Node) -> bool:
        """Whether the program itself asks for another device, so that nothing of ours is lacking."""
        tensors = (each for source in (node, *node.all_input_nodes) for each in tensors_of(source))
        away = any(each.device not in (self._home, CPU) for each in tensors)
        return self._home != CPU and (away or any(each.device == CPU for each in tensors_of(node)))

    def _private_outputs(self, first_saved: int, asserted: Sequence[Node]) -> set[Node]:
        """The saved tensors whose storage PyTorch's caller never sees."""
        returned = (view_chain(node)[-1] for node in _nodes([*self.outputs[:first_saved], *asserted]))
        seen = {*self.inputs, *self._early, *returned}
        saved = {node for node in _nodes(self.outputs[first_saved:]) if view_chain(node)[-1] not in seen}
        return {node for node in saved if tensors_of(node) and is_supported(node.meta["val"])}

    def _fallback_reason(self, node: Node) -> str | None:
        if not is_operator(node):
            return None
        if function_for(node) is None:
            # Ops that write, or that have other effects, come inside a wrapper whose name would say nothing.
            return str(next((each for each in node.args if isinstance(each, OpOverload)), node.target))
        operands = [(operand, each) for operand in node.all_input_nodes for each in tensors_of(operand)]
        if any(each.ndim and (each.is_floating_point() or each.is_complex()) for _, each in operands):
            # Beside such a tensor, PyTorch too rounds a float64 scalar before it computes.
            operands = [pair for pair in operands if not (pair[0] in self._early and _is_double(pair[0]))]
        # Operands may come from the CPU, as scalars and indices do.
        for each in (*tensors_of(node), *(each for _, each in operands if not is_supported(each))):
            if not is_supported(each, self._home):
                return f"{node.target} ({_kind(each, self._home)})"
        return None


def _nodes(values: Iterable[Any]) -> set[Node]:
    return {each for each in values if isinstance(each, Node)}


def _is_double(node: Node) -> bool:
    return any(each.dtype in NARROWER for each in tensors_of(node))


def _is_scalar(node: Node) -> bool:
    return "val" in node.meta and not any(each.ndim for each in tensors_of(node))


def _host_scalars(inputs: Sequence[Node], calls: Sequence[Node]) -> set[Node]:
    """The nodes for Python numbers and float64 scalars that depend on no device value, and their inputs."""
    known = {node for node in inputs if _is_scalar(node) and (_is_double(node) or not tensors_of(node))}
    for node in calls:
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        measures = node.target in SIZE_QUERIES | _STRIDE_QUERIES and node.args[0].op == "placeholder"
        if measures or (_is_scalar(node) and not is_random and known.issuperset(node.all_input_nodes)):
            known.add(node)
    needed: set[Node] = set()
    for node in reversed([node for node in (*inputs, *calls) if node in known]):
        touches_double = any(map(_is_double, (node, *node.all_input_nodes)))
        if touches_double or not tensors_of(node) or not needed.isdisjoint(node.users):
            needed.add(node)
    return needed


def _off_device(inputs: Sequence[Node], calls: Sequence[Node], early: set[Node]) -> set[Node]:
    """The nodes whose values are on the CPU, and depend on nothing that the body computes."""
    found = {node for node in (*inputs, *calls) if all(each.device == CPU for each in tensors_of(node))}
    for node in calls:
        if not all(each in found or each in early for each in node.all_input_nodes):
            found.discard(node)
    return found


def _can_be_exact(node: Node) -> bool:
    *views, owner = view_chain(node.args[0])
    if any(each.target in _COPIED_VIEWS or (is_operator(each) and not function_for(each)) for each in views):
        return False
    return owner.op != "call_function" or fills_storage(owner.meta["val"])


def _kind(tensor: torch.Tensor, home: torch.device) -> str:
    if tensor.device != home:
        return str(tensor.device)
    return str(tensor.dtype if tensor.layout is torch.strided else tensor.layout).removeprefix("torch.")


def _check_devices(inputs: Sequence[Node]) -> None:
    for tensor in (each for node in inputs for each in tensors_of(node)):
        if tensor.device.type not in ("cpu", "webgpu"):
            raise ValueError(
                f"The wgpu_tensor backend takes CPU tensors, but got one on {tensor.device}. "
                'Leave the model and its inputs on the CPU, or move them to "webgpu".'
            )
