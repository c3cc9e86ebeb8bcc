"""The kernels that allocate, view, resize and copy. Unlike the table's, they take PyTorch's own tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._aten.arguments import DTYPES, MEMORY_FORMATS
from .._aten.table import implements
from .._graph.layout import contiguous, dense_in_order, layout_of
from .._tensor import Tensor
from . import _memory
from ._devices import NAME
from ._torch_internals import as_on_cpu, is_plain, set_storage

aten = torch.ops.aten
KERNELS: dict[Any, Callable[..., Any]] = {}

# PyTorch builds every other view from these.
for _op in (
    aten.as_strided.default,
    aten.view.default,
    aten._reshape_alias.default,
    aten.unfold.default,
    aten.view_as_real.default,
    aten.view_as_complex.default,
    aten.is_set_to.default,
    aten.set_.source_Storage,
    aten.set_.source_Tensor,
):
    KERNELS[_op] = as_on_cpu(_op)

_resize = as_on_cpu(aten.resize_.default)


def _checked(sizes: Sequence[int], what: str) -> tuple[int, ...]:
    if sizes and min(sizes) < 0:
        raise RuntimeError(f"Trying to create tensor with negative {what} {min(sizes)}: {list(sizes)}")
    return tuple(sizes)


@implements("empty_strided", KERNELS)
def empty_strided(
    size: Sequence[int], stride: Sequence[int], *, device: torch.device, dtype: Any = None, **_: Any
) -> torch.Tensor:
    if len(size) != len(stride):
        raise RuntimeError(f"empty_strided got {len(size)} sizes but {len(stride)} strides")
    shape, strides = _checked(size, "dimension"), _checked(stride, "stride")
    return _memory.empty(shape, strides, dtype or torch.get_default_dtype(), device)


@implements("empty.memory_format", KERNELS)
def _empty(size: Sequence[int], *, memory_format: Any = None, **options: Any) -> torch.Tensor:
    shape = tuple(size)
    if memory_format in (None, torch.contiguous_format):
        return empty_strided(shape, contiguous(shape).strides, **options)
    order = MEMORY_FORMATS[memory_format].order(len(shape))
    return empty_strided(shape, dense_in_order(shape, order).strides, **options)


@implements("resize_", KERNELS)
def _resize_(tensor: torch.Tensor, size: Sequence[int], **options: Any) -> torch.Tensor:
    count = contiguous(_checked(size, "dimension")).numel
    if count and tuple(size) != tensor.shape:
        _memory.grow(tensor.untyped_storage(), (tensor.storage_offset() + count) * tensor.itemsize)
    return _resize(tensor, size, **options)


@implements("set_.source_Storage_storage_offset", KERNELS)
def _set_(
    tensor: torch.Tensor, source: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()
) -> torch.Tensor:
    storage, shape = source.untyped(), _checked(size, "dimension")
    layout = layout_of(shape, tuple(stride)) if len(stride) == len(shape) else contiguous(shape)
    if layout.numel and storage.device == tensor.device:
        _memory.grow(storage, (offset + layout.span) * tensor.itemsize)
    return set_storage(tensor, storage, offset, size, stride or layout.strides)


@implements("set_.default", KERNELS)
def _set_to_nothing(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.set_(tensor.new_empty(0))


def can_take_data_of(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    """Allows `tensor.data = other` across devices, by which `Module.to` keeps tied weights tied."""
    return all(
        each.layout is torch.strided and each.device.type in ("cpu", NAME) and is_plain(each)
        for each in (tensor, other)
    )


def values_of(tensor: torch.Tensor) -> Tensor:
    """Our tensor with the same values, which is a copy if they are a lazy conjugate or negation."""
    result = _memory.ours_of(tensor)
    if tensor.is_conj():
        result = result.conj_physical()
    return -result if tensor.is_neg() else result


def store(target: torch.Tensor, values: Tensor) -> None:
    if target.is_conj():
        values = values.conj_physical()
    _memory.ours_of(target).copy_(-values if target.is_neg() else values)


def _host_view(tensor: torch.Tensor) -> torch.Tensor:
    view = _memory.host_alias(tensor)
    view = view.conj() if tensor.is_conj() else view
    return view._neg_view() if tensor.is_neg() else view


def on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    """Its values, which may or may not be a copy."""
    if tensor.device.type != NAME:
        return tensor.cpu()
    return _memory.downloaded(values_of(tensor)) if tensor.dtype in DTYPES else _host_view(tensor)


@implements("copy_.default", KERNELS)
def copy_(target: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    device = target.device
    if device.type != NAME:
        target.copy_(on_cpu(source))
    elif target.dtype not in DTYPES:
        _host_view(target).copy_(on_cpu(source))
    elif source.dtype in DTYPES and source.device == device:
        store(target, values_of(source))
    else:
        store(target, _memory.uploaded(on_cpu(source).to(target.dtype), device))
    return target


@implements("_to_copy", KERNELS)
def _to_copy(
    source: torch.Tensor, *, dtype: Any = None, device: Any = None, memory_format: Any = None, **_: Any
) -> torch.Tensor:
    dtype, device = dtype or source.dtype, device or source.device
    memory_format = memory_format or torch.preserve_format
    if dtype in DTYPES and source.dtype in DTYPES and device == source.device:
        converted = values_of(source).to(DTYPES[dtype], memory_format=MEMORY_FORMATS[memory_format])
        return _memory.theirs_of(converted)
    if device.type != NAME and source.dtype in DTYPES:  # the download is the copy
        return on_cpu(source).to(device, dtype, memory_format=memory_format)
    result = torch.empty_like(source, dtype=dtype, device=device, memory_format=memory_format)
    return copy_(result, source)
