"""One ATen graph as a function of PyTorch's tensors, whose body is replayed."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node

from .._aten.arguments import narrowed
from .._aten.transfer import Geometry, download, laid_out, region_of, storage_of
from .._capture.compiled import replayed_if_possible
from .._core.mode import changed_mode
from .._executors.interface import Executor
from .._tensor import Tensor
from . import _tickets
from ._interpreter import Interpreter, Values, downloaded, run_in_pytorch
from ._metadata import dim_order
from ._residence import CacheAccess
from ._stages import SIZE_QUERIES, Stages

_SIGNATURES_KEPT = 32
Operand = tuple[Any, Geometry | None]  # a tensor's flat storage and geometry, or a number and None


class Roles(NamedTuple):
    """What AOTAutograd will do with a graph's inputs and outputs, by position."""

    weights: Sequence[int] = ()
    mutated: Sequence[int] = ()  # the inputs that the first outputs are copied into
    first_saved: int | None = None  # outputs from here on go to the backward pass alone
    outputs_come_back: bool = True  # as inputs: true of a key-value cache, but not of gradients


class Program:
    """Runs a graph's stages. A subclass moves its operands and results."""

    def __init__(self, module: GraphModule, stages: Stages, interpreter: Interpreter, executor: Executor):
        self._boxed_call = True  # AOTAutograd hands over its list of arguments, for us to empty
        self._stages = stages
        self._executor = executor
        self._interpreter = interpreter
        self._placeholders = [node for node in stages.inputs if node.op == "placeholder"]
        self._constants = {
            node: operator.attrgetter(node.target)(module) for node in stages.inputs if node.op == "get_attr"
        }
        self._orders = {
            node: dim_order(value)
            for node in stages.results
            if isinstance(value := node.meta.get("val"), torch.Tensor)
        }
        ours = set(stages.body) - stages.in_pytorch
        self._operands = [
            node for node in (*stages.inputs, *stages.before) if not ours.isdisjoint(node.users)
        ]
        self._replayed = functools.lru_cache(_SIGNATURES_KEPT)(self._replayer)

    def __call__(self, arguments: list[Any]) -> list[Any]:
        values: Values = dict(zip(self._placeholders, arguments, strict=True)) | self._constants
        arguments.clear()
        with changed_mode(grad_enabled=False, autocast=None):
            self._run(values)
        run_in_pytorch(self._stages.after, values)
        return [values[each] if isinstance(each, Node) else each for each in self._stages.outputs]

    def _run(self, values: Values) -> None:
        """Adds the values of `before`, and the body's results."""
        raise NotImplementedError

    def _results(self, operands: Sequence[Operand], values: Values) -> Iterable[tuple[Node, Any]]:
        storages, geometries = [each for each, _ in operands], tuple(each for _, each in operands)
        if self._stages.in_pytorch:
            results = self._run_body(geometries, storages, dict(values))
        else:
            numbers = repr([each for each in storages if not isinstance(each, Tensor)])
            results = self._replayed(geometries, numbers)(storages)
        return zip(self._stages.results, results, strict=True)

    def _replayer(self, geometries: Sequence[Geometry | None], numbers: str) -> Callable[..., list[Any]]:
        """A compiled body for one signature. The arguments are its key in the LRU cache."""
        return replayed_if_possible(lambda storages: self._run_body(geometries, storages, {}), self._executor)

    def _run_body(
        self, geometries: Sequence[Geometry | None], storages: list[Any], theirs: Values
    ) -> list[Any]:
        ours = {
            node: storage if geometry is None else geometry.over(storage)
            for node, storage, geometry in zip(self._operands, storages, geometries, strict=True)
        }
        self._interpreter.run(ours, theirs)
        results = []
        for node in self._stages.results:
            result = theirs[node] if node in theirs else ours[node]
            is_downloaded = isinstance(result, Tensor) and node not in self._stages.saved
            results.append(laid_out(result, self._orders[node]) if is_downloaded else result)
        return results


class CpuProgram(Program):
    """For tensors on the CPU: uploads what changed, and downloads the results."""

    def __init__(
        self, module: GraphModule, executor: Executor, roles: Roles, report: Callable[[set[str]], None]
    ) -> None:
        stages = Stages(module.graph, roles.first_saved)
        report(stages.unsupported)
        super().__init__(module, stages, Interpreter(stages, executor, report), executor)
        self._weights = {*self._constants, *(self._placeholders[at] for at in roles.weights)}
        self._written = {
            stages.outputs[place]: self._placeholders[at] for place, at in enumerate(roles.mutated)
        }
        self._outputs_come_back = roles.outputs_come_back
        theirs = {*stages.before, *stages.in_pytorch, *stages.after, module.graph.output_node()}
        self._read_by_pytorch = {
            node
            for node in self._placeholders
            if any(each in theirs and each.target not in SIZE_QUERIES for each in node.users)
        }

    def _run(self, values: Values) -> None:
        cache = CacheAccess(self._executor)
        left_on_device = self._redeem_tickets(values)
        run_in_pytorch(self._stages.before, values)
        operands = self._operands_on_device(values, left_on_device, cache)
        if self._interpreter.is_random:
            self._interpreter.generator.manual_seed(torch.randint(1 << 62, (), device="cpu").item())
        for node, result in self._results(operands, values):
            values[node] = self._handed_over(node, result, values, cache)
        cache.end()

    def _redeem_tickets(self, values: Values) -> dict[Node, Tensor]:
        found = {}
        for node in self._placeholders:
            if isinstance(values[node], torch.Tensor) and (held := _tickets.redeem(values[node])) is not None:
                found[node] = held
                if node in self._read_by_pytorch:
                    values[node] = downloaded(held, node.meta["val"])
        return found

    def _operands_on_device(
        self, values: Values, left_on_device: dict[Node, Tensor], cache: CacheAccess
    ) -> list[Operand]:
        pairs: list[Operand] = []
        for node in self._operands:
            value = values[node]
            if node in left_on_device:
                pairs.append(storage_of(left_on_device[node]))
            elif isinstance(value, torch.Tensor):
                region = region_of(narrowed(value), whole_storage=node in self._stages.exact)
                is_weight = node in self._weights or isinstance(value, torch.nn.Parameter)
                pairs.append((cache.fetch(region, is_weight), region.geometry))
            else:
                pairs.append((value, None))
        return pairs

    def _handed_over(self, node: Node, result: Any, values: Values, cache: CacheAccess) -> Any:
        if not isinstance(result, Tensor):
            return result
        if node in self._stages.saved:
            promised = node.meta["val"]
            return (
                _tickets.issue(result, promised.dtype)
                if _tickets.are_safe()
                else downloaded(result, promised)
            )
        tensor = download(result, node.meta["val"])
        if self._outputs_come_back:
            holder = values[self._written[node]] if node in self._written else tensor
            cache.keep(region_of(holder), storage_of(result)[0], region_of(tensor))
        return tensor
