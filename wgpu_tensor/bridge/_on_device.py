"""Compiles graphs whose tensors are on the "webgpu" device. Operands and results stay where they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from .._aten.arguments import narrowed
from .._aten.transfer import Geometry, laid_out, storage_of
from .._tensor import Tensor
from ..pytorch._devices import default_generator, executor_of
from ..pytorch._memory import theirs_of, uploaded
from ..pytorch._storage_ops import values_of
from ._interpreter import Interpreter, Values, run_in_pytorch
from ._metadata import dim_order
from ._program import Operand, Program
from ._rewrites import fuse_rms_norms, save_less_for_attention
from ._stages import Stages
from ._torch_internals import default_partition

Report = Callable[[set[str]], None]


class DeviceCompilation:
    """One captured graph: either its inference program, or those of its two passes."""

    def __init__(self, home: torch.device, strict: bool) -> None:
        self._home = home
        self._strict = strict

    def inference(self, module: GraphModule, example_inputs: Sequence[Any]) -> Program:
        fuse_rms_norms(module.graph)
        return self.forward(module, example_inputs)

    def partition(self, joint: GraphModule, *args: Any, **kwargs: Any) -> tuple[GraphModule, GraphModule]:
        save_less_for_attention(joint.graph)
        return default_partition(joint, *args, **kwargs)

    def forward(self, module: GraphModule, example_inputs: Sequence[Any]) -> Program:
        return _DeviceProgram(module, self._home, self._report)

    backward = forward

    def _report(self, unsupported: set[str]) -> None:
        """Such ops run as they do in eager code, and the device warns of those that it leaves to the CPU."""
        if unsupported and self._strict:
            listing = ", ".join(sorted(unsupported))
            raise NotImplementedError(f"wgpu_tensor cannot compile these ops, and strict is set: {listing}")


class _DeviceInterpreter(Interpreter):
    def __init__(self, stages: Stages, home: torch.device, report: Report) -> None:
        super().__init__(stages, executor_of(home), report, default_generator())
        self._home = home

    def as_ours(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return uploaded(narrowed(value), self._home) if value.is_cpu else values_of(narrowed(value))

    def as_theirs(self, value: Any, promised: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.as_theirs(*pair) for pair in zip(value, promised, strict=False)]
        if not isinstance(value, Tensor):
            return value
        value = laid_out(value, dim_order(promised))
        axes = zip(value.shape, value.stride(), promised.stride(), strict=True)
        strides = [given if size == 1 and isinstance(given, int) else own for size, own, given in axes]
        return theirs_of(Geometry(tuple(value.shape), tuple(strides)).over(value))


class _DeviceProgram(Program):
    def __init__(self, module: GraphModule, home: torch.device, report: Report) -> None:
        stages = Stages(module.graph, home=home)
        report(stages.unsupported)
        super().__init__(module, stages, _DeviceInterpreter(stages, home, report), executor_of(home))

    def _run(self, values: Values) -> None:
        run_in_pytorch(self._stages.before, values)
        operands = [_operand(self._interpreter.as_ours(values[node])) for node in self._operands]
        for node, result in self._results(operands, values):
            values[node] = self._interpreter.as_theirs(result, node.meta.get("val"))


def _operand(value: Any) -> Operand:
    return storage_of(value) if isinstance(value, Tensor) else (value, None)
