"""Has gloo carry the device's tensors, by way of main memory."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist

from ._device_arguments import pinned
from ._devices import NAME
from ._patching import Patches
from ._torch_internals import (
    OpOverload,
    dispatch_key,
    distributed_bindings,
    excluding_keys,
    has_kernel_for,
    including_key,
    op_names,
    tree_leaves,
    tree_map,
)

PATCHES = Patches()
KERNELS: dict[OpOverload, Callable[..., Any]] = {}


def _on_cpu(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return value.detach().to("cpu", memory_format=torch.contiguous_format).contiguous()


def _copy_back(targets: Any, on_cpu: Any) -> None:
    for target, source in zip(tree_leaves(targets), tree_leaves(on_cpu), strict=True):
        target.data.copy_(source)  # as on any device, autograd does not see the write


def _collective(op: OpOverload) -> Callable[..., Any]:
    """It has finished when it returns, except for a send, which may not be received until later."""
    name, has_results = op.overloadpacket.__name__, len(op._schema.returns) > 1

    def kernel(*args: Any) -> Any:
        on_cpu = tree_map(_on_cpu, args)
        result = op(*on_cpu)
        if name == "send":
            return result
        dist.Work.unbox(result[1] if has_results else result).wait()
        _copy_back(args[0], on_cpu[0])  # each op writes to its first argument alone
        future = torch.futures.Future()
        future.set_result(tree_leaves(args[0]))
        work = distributed_bindings._create_work_from_future(future).boxed()
        return (args[0], work) if has_results else work

    return kernel


class _Receiving:
    """The work of a receive. It fills the device's tensors once it is seen to have finished."""

    def __init__(self, work: Any, targets: Sequence[torch.Tensor], on_cpu: Sequence[torch.Tensor]) -> None:
        self._work = work
        self._unfilled = targets, on_cpu

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work, name)

    def wait(self, *args: Any, **kwargs: Any) -> bool:
        return self._filled_if(self._work.wait(*args, **kwargs))

    def is_completed(self) -> bool:
        return self._filled_if(self._work.is_completed())

    def _filled_if(self, has_finished: bool) -> bool:
        if has_finished:
            _copy_back(*self._unfilled)
            self._unfilled = (), ()
        return has_finished


def _receive(original: Callable[..., Any], group: Any, tensors: Sequence[torch.Tensor], *args: Any) -> Any:
    if not any(each.device.type == NAME for each in tensors):
        return original(group, tensors, *args)
    on_cpu = [torch.empty(each.shape, dtype=each.dtype, device="cpu") for each in tensors]
    return _Receiving(original(group, on_cpu, *args), tensors, on_cpu)


def _configure(original: Callable[..., None], config: Any, backend: Any) -> None:
    """Whatever serves the device must serve the CPU too, and PyTorch's default is for one device alone."""
    original(config, backend)
    backends = config.device_backend_map
    if "gloo" in (backends.get("cpu"), backends.get(NAME)):
        config.device_backend_map = {"cpu": "gloo", NAME: "gloo"} | backends


if dist.is_available():
    for _name in op_names():
        if _name.startswith("c10d::") and has_kernel_for(_name, "PrivateUse1"):
            _op = getattr(torch.ops.c10d, _name.removeprefix("c10d::")).default
            KERNELS[_op] = _collective(_op)
    PATCHES.wrap(dist.ProcessGroup, "recv recv_anysource")(_receive)
    PATCHES.wrap(dist.BackendConfig, "__init__")(_configure)
    PATCHES.set(
        dist.Backend, "default_device_backend_map", dist.Backend.default_device_backend_map | {NAME: "gloo"}
    )


# To find unused parameters, DistributedDataParallel asks for pinned memory from C++. So a job's backward
# passes, and nothing else, turn on a spare dispatch key whose one kernel supplies that.

PINNING_KEY = "TESTING_ONLY_GenericMode"
_pinning_key = dispatch_key(PINNING_KEY)


def _empty_strided(*args: Any, pin_memory: bool | None = None, **kwargs: Any) -> torch.Tensor:
    with excluding_keys(torch.DispatchKeySet(_pinning_key)):
        result = torch.ops.aten.empty_strided.default(*args, **kwargs)
    return pinned(result) if pin_memory else result


PINNING_KERNELS = {"empty_strided": _empty_strided}


def pinning_in_reducer() -> contextlib.AbstractContextManager[Any]:
    is_in_job = dist.is_available() and dist.is_initialized()
    return including_key(_pinning_key) if is_in_job else contextlib.nullcontext()
