"""What the device uses of PyTorch beyond its public API, which is why that is pinned to a minor version."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch._opaque_base import OpaqueBaseMeta as GeneratorMetaclass
from torch._ops import OpOverload
from torch.jit._builtins import _find_builtin, _register_builtin
from torch.utils._device import DeviceContext
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend as add_backend

__all__ = [
    "DeviceContext",
    "GeneratorMetaclass",
    "OpOverload",
    "add_backend",
    "tree_leaves",
    "tree_map",
]

new_tensor = torch._C._acc.create_empty_tensor  # row-major, over a storage of no bytes
storage_at = torch._C._construct_storage_from_data_pointer
backend_name = torch._C._get_privateuse1_backend_name
may_fuse_attention = torch._C._get_overrideable_sdp_enabled
has_function_mode = torch._C._is_torch_function_mode_enabled
op_names = torch._C._dispatch_get_all_op_names
has_kernel = torch._C._dispatch_has_kernel
has_kernel_for = torch._C._dispatch_has_kernel_for_dispatch_key
excluding_keys = torch._C._ExcludeDispatchKeyGuard
including_key = torch._C._IncludeDispatchKeyGuard
dispatch_key = torch._C._parse_dispatch_key
built_in_accelerator = torch._C._accelerator_getAccelerator

# The owners of what we patch.
bindings = torch._C
printing = torch._tensor_str
AutogradEngine = torch._C._ImperativeEngine
DeviceGuard = torch._C._acc.DeviceGuard
InductorBackend = torch._TorchCompileInductorWrapper
distributed_bindings: Any = getattr(torch._C, "_distributed_c10d", None)  # some builds have none

_frames = torch._C._dynamo.eval_frame
_SKIP, _DEFAULT = _frames._FrameAction.SKIP, _frames._FrameAction.DEFAULT


def hide_from_compiler(function: Any, callees_too: bool = True) -> None:
    """Between its graphs, `torch.compile` would capture any Python that runs, even a device's kernel."""
    if hasattr(function, "__code__"):
        strategy = _frames._FrameExecStrategy(_SKIP, _SKIP if callees_too else _DEFAULT)
        _frames.set_code_exec_strategy(function.__code__, strategy)


def set_autograd_engine(engine: Any) -> None:
    torch.autograd.Variable._execution_engine = engine


def script_as(replacement: Any, original: Any) -> None:
    """TorchScript knows PyTorch's built-in functions by their `id`."""
    if name := _find_builtin(original):
        _register_builtin(replacement, name)


class _Storageless(torch.Tensor):  # type: ignore[misc]
    @classmethod
    def __torch_dispatch__(cls, *args: Any, **kwargs: Any) -> Any:
        return NotImplemented


def new_tensor_on(device: torch.device, of: torch.dtype) -> torch.Tensor:
    """A plain tensor with no elements. `new_tensor` is faster, but knows only the first device."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return torch.Tensor._make_wrapper_subclass(_Storageless, (0,), dtype=of, device=device).data


def as_on_cpu(op: OpOverload) -> Callable[..., Any]:
    """An op's CPU kernel, which serves any device if it touches sizes and strides alone."""
    return functools.partial(op._handle.redispatch_boxed, torch.DispatchKeySet(torch.DispatchKey.CPU))


set_storage = as_on_cpu(torch.ops.aten.set_.source_Storage_storage_offset)


def is_composite(op: OpOverload) -> bool:
    """Whether autograd sees only the ops that it calls, so that a kernel of ours would lose its gradient."""
    has = functools.partial(has_kernel_for, op.name())
    return bool(has("CompositeImplicitAutograd") and not (has("CPU") or has("Autograd")))


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it has memory of its own, as a fake, quantized, nested or transformed tensor has not."""
    is_wrapper = torch._C._functorch.is_functorch_wrapped_tensor(tensor) or torch._is_functional_tensor(
        tensor
    )
    has_dispatch = torch._C._dispatch_keys(tensor).has(torch.DispatchKey.Python)
    return not (is_wrapper or has_dispatch or tensor.is_quantized or tensor.is_nested)


def has_cpu_kernel(op: OpOverload) -> bool:
    generic = "ImplicitAutograd", "ExplicitAutograd", "ExplicitAutogradNonFunctional"
    keys = "CPU", *(f"Composite{each}" for each in generic)
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key) for key in keys)


def takes_numbers_as_tensors(op: OpOverload) -> bool:
    return bool(torch._C._should_allow_numbers_as_tensors(op.overloadpacket.__name__))


def is_differentiating() -> bool:
    return bool(torch.is_grad_enabled() or torch.autograd.forward_ad._current_level >= 0)


def call_below_autograd(op: OpOverload, *args: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args)


def turn_off_foreach_default(device_type: str) -> None:
    module: Any = importlib.import_module("torch.optim.optimizer")
    others = [each for each in module._get_foreach_kernels_supported_devices() if each != device_type]
    module._get_foreach_kernels_supported_devices = lambda: others
