"""Claims PrivateUse1, the one device that PyTorch leaves to others, and gives it our kernels."""

from __future__ import annotations

from typing import Any

import torch

from . import _device_module
from ._composites import ABOVE_AUTOGRAD, BELOW_AUTOGRAD, step_parameters_one_by_one
from ._devices import NAME
from ._kernels import ROWS, kernel_for
from ._storage_ops import KERNELS, can_take_data_of
from ._torch_internals import OpOverload, add_backend, backend_name, is_composite

_KEY = "PrivateUse1"
_libraries: list[Any] = []  # a library's kernels last only as long as it does


def register() -> None:
    if backend_name() != "privateuseone":
        raise ImportError(f'PyTorch has room for one added device, and "{backend_name()}" has taken it.')
    add_backend(rename=NAME, backend_module=_device_module)
    aten, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _libraries.extend([aten, others])
    # These come before PyTorch's generic kernels. The fallback gets only the ops that have none.
    kernels = {op: kernel_for(op) for op in ROWS if _needs_registering(op)} | KERNELS | BELOW_AUTOGRAD
    for op, kernel in kernels.items():
        aten.impl(op, kernel, _KEY)
    others.fallback(lambda op, *args, **kwargs: kernel_for(op)(*args, **kwargs), _KEY)
    for key in (_KEY, f"Autograd{_KEY}"):
        aten.impl("_has_compatible_shallow_copy_type", can_take_data_of, key)
    for op, kernel in ABOVE_AUTOGRAD.items():
        aten.impl(op, kernel, f"Autograd{_KEY}")
    step_parameters_one_by_one()
    # A thread of the device's own would only wait for the GIL. Nor does PyTorch start one for a device that
    # is added after its first backward pass.
    torch.autograd.set_multithreading_enabled(False)


def _needs_registering(op: OpOverload) -> bool:
    if op.namespace != "aten" or op.is_view or op is torch.ops.aten._unsafe_view.default:
        return False
    if not torch._C._dispatch_has_kernel(op.name()) or is_composite(op):  # the first are TorchScript's
        return False
    arguments = op._schema.arguments
    # Such as `zeros_like`, whose result may be for another device.
    takes_device_and_tensor = any(each.name == "device" for each in arguments) and any(
        "Tensor" in str(each.type) for each in arguments
    )
    return not takes_device_and_tensor
