"""What `torch.compile` calls: has AOTAutograd lower a graph to ATen ops, and builds programs of it."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import torch
from torch.fx import GraphModule

from .._aten import FIRST_RESULT, TABLE
from .._executors.interface import Executor
from .._executors.registry import DeviceLike, executor_for
from .._runtime.adapters import cpu_requested
from ._metadata import CPU, home_of
from ._program import CpuProgram, Program, Roles
from ._rewrites import fuse_rms_norms, save_less_for_attention
from ._stages import Stages
from ._torch_internals import TracingContext, aot_autograd, core_aten_decompositions, default_partition


class Options(TypedDict, total=False):
    """The `options` of `torch.compile`."""

    device: DeviceLike  # for tensors on the CPU: "webgpu:1" for a second adapter, or "cpu" for NumPy
    strict: bool  # raise NotImplementedError, rather than run an op in PyTorch


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Options | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Runs a graph of PyTorch's on the GPU. Its tensors may be on the CPU, or on the "webgpu" device.

    `mode` is accepted, and changes nothing.

        compiled = torch.compile(model, backend="wgpu_tensor", options={"strict": True})
    """
    options = options or {}
    if unknown := options.keys() - Options.__annotations__.keys():
        raise ValueError(f"wgpu_tensor has no option {unknown.pop()!r}. Its options are device and strict.")
    home, strict = home_of(graph.graph), bool(options.get("strict"))
    compilation: Any
    if home == CPU:
        compilation = _CpuCompilation(_executor(options.get("device")), strict)
    elif options.get("device") is not None:
        raise ValueError(f'The option "device" is for tensors on the CPU, and these are on {home}.')
    else:
        from ._on_device import DeviceCompilation  # only now, since importing the device registers it

        compilation = DeviceCompilation(home, strict)
    lower = aot_autograd(
        decompositions=_decompositions(),
        inference_compiler=compilation.inference,
        partition_fn=compilation.partition,
        fw_compiler=compilation.forward,
        bw_compiler=compilation.backward,
    )
    return lower(graph, example_inputs)


def _executor(device: Any) -> Executor:
    if device is None:  # not the default device, which is NumPy where there is no adapter
        device = "cpu" if cpu_requested() else "webgpu"
    return executor_for(str(device) if isinstance(device, torch.device) else device)


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    whole = TABLE.keys() | FIRST_RESULT.keys()
    return {op: rule for op, rule in core_aten_decompositions().items() if op not in whole}


class _CpuCompilation:
    """One captured graph: either its inference program, or those of its two passes."""

    def __init__(self, executor: Executor, strict: bool) -> None:
        self._executor = executor
        self._strict = strict
        self._reported: set[str] = set()
        self._first_saved: int | None = None

    def inference(self, module: GraphModule, example_inputs: Sequence[Any]) -> Program:
        fuse_rms_norms(module.graph)
        return self.forward(module, example_inputs)

    def partition(
        self, joint: GraphModule, *args: Any, num_fwd_outputs: int, **kwargs: Any
    ) -> tuple[GraphModule, GraphModule]:
        save_less_for_attention(joint.graph)
        forward, backward = default_partition(joint, *args, num_fwd_outputs=num_fwd_outputs, **kwargs)
        both = Stages(forward.graph), Stages(backward.graph)
        self._report(both[0].unsupported | both[1].unsupported)
        if not both[1].exact:  # what stays on the device keeps our strides, not PyTorch's
            self._first_saved = num_fwd_outputs
        return forward, backward

    def forward(self, module: GraphModule, example_inputs: Sequence[Any]) -> Program:
        known = TracingContext.get().fw_metadata
        roles = Roles(known.static_input_indices, known.mutated_inp_runtime_indices, self._first_saved)
        return CpuProgram(module, self._executor, roles, self._report)

    def backward(self, module: GraphModule, example_inputs: Sequence[Any]) -> Program:
        return CpuProgram(module, self._executor, Roles(outputs_come_back=False), self._report)

    def _report(self, unsupported: set[str]) -> None:
        if unsupported <= self._reported:
            return
        listing = ", ".join(sorted(unsupported - self._reported))
        if self._strict:
            raise NotImplementedError(f"wgpu_tensor cannot run these ops, and strict is set: {listing}")
        self._reported |= unsupported
        message = f"wgpu_tensor cannot run these ops, so PyTorch runs them on the CPU: {listing}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
