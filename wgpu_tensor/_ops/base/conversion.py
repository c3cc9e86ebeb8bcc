"""Conversion between dtypes, devices and memory orders; in-place writes; reading values back."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ..._api.export import export
from ..._core import (
    allocate,
    apply,
    cast,
    copied,
    holding,
    is_tensor,
    read,
    read_async,
    shared_array,
)
from ..._core.autograd.tape import requires_grad
from ..._core.autograd.writes import assign
from ..._core.copies import COPY
from ..._core.mode import MODE
from ..._core.rules import LINEAR, Rule, batch_in_front
from ..._core.storage import read_only
from ..._executors.interface import Executor
from ..._executors.registry import META, DeviceLike, able_to_hold, executor_for
from ..._graph import dtypes, host
from ..._graph import layout as layouts
from ..._graph.attributes import Conversion
from ..._graph.layout import contiguous_format, memory_format, preserve_format
from ..._graph.primitives import (
    Primitive,
)
from .creation import as_dtype, full_like
from .promotion import as_operand, promoted

if TYPE_CHECKING:
    from ..._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _transfer(source: Tensor, attrs: Executor) -> Tensor:
    layout = COPY.signature((source._layout,), Conversion(source.dtype)).result
    if attrs is META:
        return allocate(layout, source.dtype, attrs)
    return holding(read(source).transpose(layouts.storage_order(layout)).ravel(), layout, source.dtype, attrs)


# attrs: the executor to move to
TRANSFER: Primitive = Primitive(
    "transfer",
    composite=_transfer,
    vjp=[Rule(lambda g, spec: cast(apply(TRANSFER, g, attrs=spec.executor), spec.dtype))],
    jvp=LINEAR,
    batch=batch_in_front(),
    label="to_copy",
)


@export()
def clone(input: Tensor, *, memory_format: memory_format = preserve_format) -> Tensor:
    """A copy that gradients flow through. By default it keeps the order of the strides."""
    if memory_format is preserve_format or memory_format is contiguous_format:
        return copied(input, memory_format is contiguous_format)
    return _copied_in_order(input, memory_format.order(input.ndim))


def _copied_in_order(input: Tensor, order: layouts.Shape) -> Tensor:
    return copied(input.permute(order), row_major=True).permute(layouts.inverse(order))


def laid_out(result: Tensor, order: layouts.Shape) -> Tensor:
    """`result`, with its dims in `order` from the outermost in memory. A later `view` depends on that."""
    return result if layouts.permuted(result._layout, order).contiguous else _copied_in_order(result, order)


def laid_out_after(result: Tensor, *operands: Any) -> Tensor:
    """`result` of a composite, with the strides that one elementwise op on `operands` would give."""
    tensors = [each for each in operands if is_tensor(each)]
    if result._layout.contiguous and all(each._layout.contiguous for each in tensors):
        return result
    # A dtype conversion makes an expanded operand dense, and its strides then affect the order.
    _, common = promoted(*tensors, to_float=result.dtype.is_floating_point)
    given = [each._layout for each in common if is_tensor(each)]
    return laid_out(
        result, layouts.memory_order(*(layouts.expanded(each, result._layout.shape) for each in given))
    )


def is_contiguous(self: Tensor, memory_format: memory_format = contiguous_format) -> bool:
    """Whether the elements lie without gaps in the order of `memory_format`, by default row-major."""
    if memory_format is contiguous_format or memory_format is preserve_format:
        return self._layout.contiguous
    return (
        self.ndim == memory_format.ndim
        and layouts.permuted(self._layout, memory_format.order(self.ndim)).contiguous
    )


def contiguous(self: Tensor, memory_format: memory_format = contiguous_format) -> Tensor:
    """`self` if it `is_contiguous`, and otherwise a copy that is."""
    return self if is_contiguous(self, memory_format) else clone(self, memory_format=memory_format)


def moved(tensor: Tensor, executor: Executor, of: dtypes.dtype | None) -> Tensor:
    """`tensor` on an executor, or on the CPU if that lacks the dtype, which by default stays the same."""
    of, source = of or tensor.dtype, tensor._executor
    if of not in executor.dtypes:
        executor = able_to_hold(of, executor, warn=True)
    if source is executor or (source.is_host and executor.is_host):
        return cast(tensor, of)
    if executor.is_host:
        return cast(apply(TRANSFER, tensor, attrs=executor), of)
    return apply(TRANSFER, cast(tensor, of), attrs=executor)


def _converted(tensor: Tensor, device: DeviceLike, of: dtypes.dtype) -> Tensor:
    """A tensor that is on the CPU only for its dtype goes to the GPU that it was meant for, once it can."""
    source = tensor._executor
    if device is None:
        returns = source.instead_of is not None and _can_return(tensor.dtype, of, source.instead_of)
        return moved(tensor, source.instead_of or source, of) if returns else cast(tensor, of)
    executor = able_to_hold(of, executor_for(device), warn=True)
    result = moved(tensor, executor, of)
    if result is tensor and executor.instead_of not in (None, source.instead_of):
        return apply(TRANSFER, tensor, attrs=executor)  # a copy, as it would be on the GPU
    result._executor = executor  # the NumPy executors differ only in what they remember
    return result


def _can_return(old: dtypes.dtype, new: dtypes.dtype, gpu: Executor) -> bool:
    """Indices and masks that are made from doubles stay beside them."""
    is_same_kind = dtypes.is_differentiable(new) or not dtypes.is_differentiable(old)
    return old not in gpu.dtypes and new in gpu.dtypes and is_same_kind


def to(
    self: Tensor,
    *targets: Any,
    device: DeviceLike = None,
    dtype: dtypes.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: memory_format = preserve_format,
) -> Tensor:
    """Converts to a device, a dtype, or those of another tensor. If nothing changes, gives `self`."""
    flags = [each for each in targets if isinstance(each, bool)]  # non_blocking and copy, by position
    for target in targets[: len(targets) - len(flags)]:
        if is_tensor(target):
            device, dtype = target._executor.device, target.dtype
        elif isinstance(target, dtypes.dtype | type):
            dtype = as_dtype(target)
        elif target is not None:
            device = target
    result = _converted(self, device, self.dtype if dtype is None else as_dtype(dtype))
    if result is self and (copy or any(flags[1:])):
        return clone(self, memory_format=memory_format)
    return result if memory_format is preserve_format else contiguous(result, memory_format)


def converted(self: Tensor, of: dtypes.dtype, memory_format: memory_format) -> Tensor:
    """For the methods that convert to one dtype, such as `float` and `long`."""
    result = cast(self, of) if self._executor.instead_of is None else _converted(self, None, of)
    return result if memory_format is preserve_format else contiguous(result, memory_format)


# Writes


def copy_(self: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    """Overwrites with `src`, which is broadcast and converted."""
    src = as_operand(src)
    if not is_tensor(src):
        return fill_(self, src)
    values = moved(src, self._executor, self.dtype)
    assign(self, values if values._layout.shape == self._layout.shape else values.expand(self._layout.shape))
    return self


@export()
def fill_(self: Tensor, value: Any) -> Tensor:
    """Sets every element to a number, or to a zero-dimensional tensor."""
    if not is_tensor(value):
        return copy_(self, full_like(self, value))
    if value._layout.ndim:
        raise RuntimeError(f"fill_ takes a zero-dimensional value, but got {value._layout.ndim} dimensions")
    return copy_(self, value)


@export()
def fill(input: Tensor, value: Any) -> Tensor:
    """A copy with every element set to `value`."""
    return fill_(input.clone(), value)


@export()
def zero_(self: Tensor) -> Tensor:
    """Sets every element to zero."""
    return fill_(self, 0)


def apply_(self: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replaces each element with a Python function of it, which reads the tensor back."""
    if requires_grad(self):
        raise RuntimeError("apply_ cannot change a tensor that requires grad. Use detach() first.")
    return copy_(self, self.new_tensor([callable(each) for each in tolist(self.flatten())]).view(self.shape))


def in_place_form_of(function: _Function, method: Callable[..., Tensor]) -> _Function:
    """Gives a method the signature of `function`, and a name and docstring that follow from its own."""
    functools.update_wrapper(method, function)
    method.__name__ = method.__qualname__ = f"{function.__name__}_"
    method.__doc__ = f"Turns this tensor into the result of `{function.__name__}`.\n\n{function.__doc__}"
    return method  # type: ignore[return-value]


def store_result(self: Tensor, result: Tensor) -> None:
    """Ends an in-place op, whose result must have the shape of its target, and a dtype that it can hold."""
    if result._layout.shape != self._layout.shape:
        raise RuntimeError(
            f"output with shape {list(self.shape)} doesn't match the broadcast shape {list(result.shape)}"
        )
    if result.dtype is not self.dtype and not dtypes.can_cast(result.dtype, self.dtype):
        raise dtypes.cannot_cast(result.dtype, self.dtype)
    assign(self, moved(result, self._executor, self.dtype))


def in_place(function: _Function) -> _Function:
    """The method that stores a function's result in its first operand."""

    def method(self: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        result = function(self, *args, **kwargs)
        store_result(self, result)
        return self

    return in_place_form_of(function, method)


# Reads


def _check_for_numpy(tensor: Tensor, force: bool) -> None:
    if not dtypes.is_in_numpy(tensor.dtype):
        raise TypeError(f"NumPy has no {tensor.dtype._name}. Call .float() first.")
    if not force and requires_grad(tensor) and MODE.get().grad_enabled:
        raise RuntimeError(
            "Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead."
        )


def numpy(self: Tensor, *, force: bool = False) -> host.Array:
    """An array that shares a CPU tensor's memory. Of a GPU tensor, a read-only copy."""
    _check_for_numpy(self, force)
    return shared_array(self)


async def numpy_async(self: Tensor, *, force: bool = False) -> host.Array:
    """`numpy`, without blocking: for asyncio, and for browsers that cannot block."""
    _check_for_numpy(self, force)
    return shared_array(self) if self.is_cpu else read_only(await read_async(self))


def tolist(self: Tensor) -> Any:
    """The elements as nested Python lists, or as one number if there are no dims. Reads back."""
    return host.decode(read(self), self.dtype).tolist()


def item(self: Tensor) -> Any:
    """The only element, as a Python number."""
    if self._layout.numel != 1:
        raise RuntimeError(f"a Tensor with {self._layout.numel} elements cannot be converted to Scalar")
    return host.decode(read(self), self.dtype).item()
