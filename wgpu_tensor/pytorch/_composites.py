"""Takes over some ops that PyTorch would build from others, where that would be slow or would not work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._aten.optimizers import is_host_counter, set_on_host
from .._aten.table import overloads
from ._attention import scaled_dot_product_attention
from ._devices import NAME
from ._kernels import kernel_for
from ._memory import ours_of
from ._torch_internals import OpOverload, call_below_autograd, is_differentiating, turn_off_foreach_default

aten = torch.ops.aten
Kernel = Callable[..., Any]


def _unless_differentiated(op: OpOverload) -> Kernel:
    """The parts of a norm or a pool also give statistics or indices, which only a backward pass needs."""

    def kernel(*args: Any) -> Any:
        return op.decompose(*args) if is_differentiating() else call_below_autograd(op, *args)

    return kernel


def _foreach_add_(tensors: Sequence[torch.Tensor], number: Any) -> None:
    """Fused optimizers count their steps with this, and we keep those counters on the host."""
    for each in tensors:
        is_counter = not each.ndim and each.dtype is torch.float32 and not each.is_cpu
        if is_counter and is_host_counter(counter := ours_of(each)):
            set_on_host(counter, counter._cell.node.data.item() + number)
            torch.autograd.graph.increment_version(each)
        else:
            each.add_(number)


def _dense_gradient(grad: torch.Tensor, *args: Any) -> torch.Tensor:
    """The device has no sparse tensors."""
    return aten.embedding_dense_backward(grad, *args)


_CHEAPER_WHOLE = overloads("layer_norm group_norm rms_norm max_pool2d max_pool3d")
_AT_EITHER_LEVEL = {
    aten.scaled_dot_product_attention.default: scaled_dot_product_attention,
    aten.embedding_sparse_backward.default: _dense_gradient,
}
ABOVE_AUTOGRAD = _AT_EITHER_LEVEL | {op: _unless_differentiated(op) for op in _CHEAPER_WHOLE}
# PyTorch's generic kernels for these work only on its own devices.
_OUT_FORMS = aten.cummax.out, aten.cummin.out, aten.mode.values
BELOW_AUTOGRAD = _AT_EITHER_LEVEL | {op: kernel_for(op) for op in (*_CHEAPER_WHOLE, *_OUT_FORMS)}
BELOW_AUTOGRAD[aten._foreach_add_.Scalar] = _foreach_add_


def step_parameters_one_by_one() -> None:
    """Turns off the optimizers' default of `foreach`, for this device alone.

    One parameter's ops fuse into one kernel. `foreach` does each op to every parameter before the next op,
    so pending work would run long before any parameter's update was whole.
    """
    turn_off_foreach_default(NAME)
