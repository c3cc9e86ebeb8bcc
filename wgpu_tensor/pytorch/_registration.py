"""Claims PrivateUse1, the one device that PyTorch leaves to others, and gives it our kernels."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import torch

from .._runtime.backend import OutOfMemoryError
from . import _autocast, _backward, _device_arguments, _device_module, _distributed, _patches, _transformers
from ._composites import ABOVE_AUTOGRAD, BELOW_AUTOGRAD, step_parameters_one_by_one
from ._devices import NAME
from ._kernels import ROWS, kernel_for
from ._storage_ops import KERNELS, can_take_data_of
from ._torch_internals import (
    OpOverload,
    add_backend,
    backend_name,
    built_in_accelerator,
    has_kernel,
    hide_from_compiler,
    is_composite,
    set_autograd_engine,
)

_KEY = "PrivateUse1"
_libraries: dict[str, Any] = {}  # a library's kernels last only as long as it does


class _SameLayout(RuntimeError):
    """Python lets a class change its bases only if the first keeps the layout of the old one."""

    __slots__ = ()


def register() -> None:
    if backend_name() != "privateuseone" or hasattr(torch, "privateuseone"):
        raise ImportError(f'PyTorch has room for one added device, and "{backend_name()}" has taken it.')
    built_in = built_in_accelerator()
    if built_in is None or (built_in.type == "cuda" and not torch.cuda.device_count()):
        _backward.start_without_threads()
    add_backend(rename=NAME, backend_module=_device_module, device_guard=_backward.Guard())
    set_autograd_engine(_backward.Engine())
    torch.get_device_module.cache_clear()

    # These come before PyTorch's generic kernels. The fallback gets only the ops that have none.
    kernels = {op: kernel_for(op) for op in ROWS if _needs_registering(op)} | KERNELS | BELOW_AUTOGRAD
    kernels[torch.ops.aten.record_stream.default] = lambda tensor, stream: None  # there is one stream
    _add("aten", _KEY, kernels, lambda op, *args, **kwargs: kernel_for(op)(*args, **kwargs))
    _add("aten", f"Autograd{_KEY}", ABOVE_AUTOGRAD)
    for key in (_KEY, f"Autograd{_KEY}"):
        _add("aten", key, {"_has_compatible_shallow_copy_type": can_take_data_of})
    _add("aten", f"Autocast{_KEY}", _autocast.KERNELS, torch.library.fallthrough_kernel)
    _add("aten", "CPU", _patches.CPU_KERNELS)
    _add("aten", _distributed.PINNING_KEY, _distributed.PINNING_KERNELS, torch.library.fallthrough_kernel)
    with warnings.catch_warnings(action="ignore"):  # that they override PyTorch's
        _add("c10d", _KEY, _distributed.KERNELS)
    for patches in (_patches.PATCHES, _device_arguments.FACTORIES, _distributed.PATCHES):
        patches.apply()
    step_parameters_one_by_one()
    _transformers.adapt()
    OutOfMemoryError.__bases__ = (_SameLayout, torch.OutOfMemoryError)  # which is what programs catch


def _add(namespace: str, key: str, kernels: Mapping[Any, Any], fallback: Any = None) -> None:
    for op, kernel in kernels.items():
        hide_from_compiler(kernel)
        _library(namespace).impl(op, kernel, key)
    if fallback is not None:
        hide_from_compiler(fallback)
        _library("_").fallback(fallback, key)


def _library(namespace: str) -> Any:
    if namespace not in _libraries:
        _libraries[namespace] = torch.library.Library(namespace, "IMPL")
    return _libraries[namespace]


def _needs_registering(op: OpOverload) -> bool:
    if op.namespace != "aten" or op.is_view or op is torch.ops.aten._unsafe_view.default:
        return False
    if not has_kernel(op.name()) or is_composite(op):  # the first are TorchScript's
        return False
    arguments = op._schema.arguments
    # Such as `zeros_like`, whose result may be for another device.
    takes_device_and_tensor = any(each.name == "device" for each in arguments) and any(
        "Tensor" in str(each.type) for each in arguments
    )
    return not takes_device_and_tensor
