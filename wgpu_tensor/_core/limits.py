"""Whether tensors are within what their executor can hold and bind."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._executors.interface import Executor
from .._graph.dtypes import dtype
from .._graph.layout import Layout
from .._graph.primitives import Primitive
from .._runtime.backend import OutOfMemoryError
from .state import is_tensor

if TYPE_CHECKING:
    from .._tensor import Tensor


_MOST_FUSED_TERMS = 1 << 25
_MOST_STORED_TERMS = 1 << 22  # where every step is stored


def lacks_dtype(of: dtype) -> TypeError:
    return TypeError(f"WebGPU has no {of}. Use torch.float32, or move the tensor with .cpu() first.")


def fits(tensor: Tensor) -> bool:
    """Whether one binding can reach all of a tensor's elements."""
    executor, itemsize = tensor._executor, tensor.dtype.itemsize
    if tensor._layout.numel > executor.most_elements:
        return False
    limit, slack = executor.binding_bytes, executor.binding_slack
    return tensor._cell.node.size * itemsize <= limit or tensor._layout.span * itemsize + slack <= limit


def all_fit(operands: tuple[Any, ...], result: Layout, of: dtype) -> bool:
    tensors = [each for each in operands if is_tensor(each)]
    return all(map(fits, tensors)) and result.numel * of.itemsize <= tensors[0]._executor.binding_bytes


def too_large_to_bind(primitive: Primitive, executor: Executor) -> RuntimeError:
    return RuntimeError(
        f"{primitive.label}: this needs more of one tensor at a time than the binding limit of "
        f"{executor.binding_bytes:,} bytes on {executor.device}. Split the tensor, or use a smaller dtype."
    )


def check_storage(count: int, of: dtype, executor: Executor) -> None:
    if of not in executor.dtypes:
        raise lacks_dtype(of)
    if count * of.itemsize > executor.buffer_bytes:
        raise OutOfMemoryError(
            f"A tensor of {count * of.itemsize:,} bytes is larger than the buffer limit of "
            f"{executor.buffer_bytes:,} bytes on {executor.device}."
        )


def most_terms(beside: Tensor) -> int:
    """How many elements, of any dtype, a broadcast that is about to be reduced may have."""
    executor = beside._executor
    return min(executor.binding_bytes // 8, _MOST_FUSED_TERMS if executor.is_lazy else _MOST_STORED_TERMS)
