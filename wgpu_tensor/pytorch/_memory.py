"""Puts our memory behind PyTorch's storages.

A tensor on the device is a plain `torch.Tensor`. Its storage has a made-up address, and the attribute
`elements`: one of our tensors, whose cell holds all the bytes. PyTorch keeps sizes, strides and offsets, so
views alias as they do on any device. For a dtype that WebGPU lacks, `elements` is a storage on the CPU.
"""

from __future__ import annotations

import threading

import numpy as np
import torch

from .._aten.arguments import DTYPES, TORCH_DTYPES
from .._aten.transfer import download_dense, region_of, upload_region
from .._core import Storage, alias, allocate, check_storage, holding, wrap
from .._graph.dtypes import bool_, complex64, dtype, float32
from .._graph.layout import Shape, contiguous, layout_of
from .._ops.shape.reinterpreting import copy_of_bits
from .._tensor import Tensor
from ._devices import DEVICES, executor_of
from ._torch_internals import new_tensor, new_tensor_on, set_storage, storage_at

_ALIGNMENT = 512
_SMALL_UPLOAD_BYTES = 1 << 16  # these wait on the host, so that reading one back costs no round trip

# Libraries tell shared memory by its address. No process can map these, so a stray read cannot succeed.
_next_address = 1 << 57
_addressing = threading.Lock()


class HostDtypeError(Exception):
    """An op has met a dtype that WebGPU lacks, so PyTorch has to compute it."""


def ours_of(tensor: torch.Tensor) -> Tensor:
    """Our tensor over the same memory. It ignores the conjugate and negative bits."""
    storage, of = tensor.untyped_storage(), DTYPES.get(tensor.dtype)
    if of is None:
        raise HostDtypeError
    held = storage.elements
    if type(held) is not Tensor or held.dtype is not of:
        held = storage.elements = _retyped(storage, of)
    layout, offset = layout_of(tuple(tensor.shape), tensor.stride()), tensor.storage_offset()
    if layout is held._layout and not offset:
        return held
    return wrap(held._cell, layout, offset if layout.numel else 0, of, held._executor)


def host_alias(tensor: torch.Tensor) -> torch.Tensor:
    """A CPU tensor over the same memory, for a dtype that WebGPU lacks. It too ignores those bits."""
    storage = tensor.untyped_storage()
    if type(storage.elements) is Tensor:
        storage.elements = _bytes_on_host(storage).untyped_storage()
    result = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return result.set_(storage.elements, tensor.storage_offset(), tensor.shape, tensor.stride())


def theirs_of(result: Tensor) -> torch.Tensor:
    """A new tensor of PyTorch's with these values. It takes over their memory, unless that is shared."""
    cell, layout = result._cell, result._layout
    if cell.is_lent or cell.frozen or not layout.dense or layout.numel != cell.node.size or layout.low:
        result = result.clone()
        layout = result._layout
    if result._base is not None:
        result = alias(result)
    result._cell.is_lent = True
    of = result.dtype
    return _over(
        result, layout.numel * of.itemsize, layout.shape, layout.strides, TORCH_DTYPES[of],
        DEVICES[result._executor],
    )  # fmt: skip


def empty(shape: Shape, strides: Shape, of: torch.dtype, device: torch.device) -> torch.Tensor:
    executor, span = executor_of(device), layout_of(shape, strides).span
    # transformers asks for a whole model's memory at once, and never uses it. So a size is refused on use.
    if of in DTYPES and span * of.itemsize <= executor.buffer_bytes:
        elements = _lent(allocate(contiguous((span,)), DTYPES[of], executor))
    else:
        elements = torch.UntypedStorage(span * of.itemsize, device="cpu")
    return _over(elements, span * of.itemsize, shape, strides, of, DEVICES[executor])


def grow(storage: torch.UntypedStorage, nbytes: int) -> None:
    """Makes room for that many bytes, and keeps those that are there."""
    if nbytes <= storage.nbytes():
        return
    old = storage.elements
    if type(old) is Tensor:
        count = -(-nbytes // old.dtype.itemsize)
        storage.elements = _lent(allocate(contiguous((count,)), old.dtype, old._executor))
        storage.elements[: Storage.of(old).size].copy_(Storage.of(old).flat())
    else:
        old.resize_(nbytes)
    _readdress(storage, nbytes)


def refill(storage: torch.UntypedStorage, on_host: torch.UntypedStorage) -> None:
    """Takes over the bytes, and the size, of a CPU storage."""
    storage.elements = on_host
    if on_host.nbytes() != storage.nbytes():
        _readdress(storage, on_host.nbytes())


def _readdress(storage: torch.UntypedStorage, nbytes: int) -> None:
    device = storage.device
    storage._swap_data_ptr_(storage_at(0, device, 0))  # PyTorch swaps only with an empty storage
    storage._swap_data_ptr_(storage_at(_new_address(nbytes), device, nbytes))


def storage_holding(
    elements: Tensor | torch.UntypedStorage, nbytes: int, device: torch.device
) -> torch.UntypedStorage:
    """A new storage. Bytes that are on the CPU wait there until a tensor's first use gives their dtype."""
    return _over(elements, nbytes, (0,), (1,), torch.uint8, DEVICES[executor_of(device)]).untyped_storage()


def copy_of_elements(storage: torch.UntypedStorage, device: torch.device) -> Tensor | torch.UntypedStorage:
    """All the bytes of any device's storage, as `elements` for one on `device`, or as a CPU storage."""
    held = getattr(storage, "elements", storage)
    if type(held) is Tensor and storage.device == device:
        return _lent(Storage.of(held).flat().clone())
    on_host = _bytes_on_host(storage).untyped_storage() if type(held) is Tensor else held
    if on_host is not held and on_host.nbytes() == storage.nbytes():
        return on_host
    return torch.UntypedStorage(storage.nbytes()).copy_(on_host[: storage.nbytes()])


def uploaded(source: torch.Tensor, device: torch.device) -> Tensor:
    """A CPU tensor's values, in a dtype of the GPU's."""
    region, executor = region_of(source), executor_of(device)
    if region.length * source.itemsize > _SMALL_UPLOAD_BYTES:
        return region.geometry.over(upload_region(region, executor))
    of = DTYPES[source.dtype]
    bits = np.frombuffer(region.memory(), of._storage).copy()
    return region.geometry.over(holding(bits, contiguous(bits.shape), of, executor))


def downloaded(source: Tensor) -> torch.Tensor:
    """Dense, and with its dims in the same order in memory."""
    if not source._layout.dense or source._layout.low:
        source = source.clone()
    return download_dense(source, source._layout.strides)


def _over(
    elements: Tensor | torch.UntypedStorage,
    nbytes: int,
    shape: Shape,
    strides: Shape,
    of: torch.dtype,
    device: torch.device,
) -> torch.Tensor:
    tensor = new_tensor_on(device, of) if device.index else new_tensor(shape, of)
    storage = tensor.untyped_storage()
    storage.elements = elements
    storage._swap_data_ptr_(storage_at(_new_address(nbytes), device, nbytes))
    if device.index or tensor.stride() != strides:
        set_storage(tensor, storage, 0, shape, strides)
    return tensor


def _new_address(nbytes: int) -> int:
    global _next_address
    with _addressing:
        address = _next_address
        _next_address += nbytes + -nbytes % _ALIGNMENT
    return address if nbytes else 0


def _lent(elements: Tensor) -> Tensor:
    elements._cell.is_lent = True
    return elements


def _retyped(storage: torch.UntypedStorage, of: dtype) -> Tensor:
    """The same bytes as elements of `of`. Our memory has one dtype, so it takes that of its latest use."""
    old, nbytes = storage.elements, storage.nbytes()
    check_storage(nbytes // of.itemsize, of, executor_of(storage.device))
    if type(old) is Tensor and not old._executor.is_host and _keeps_bits(old.dtype, of):
        flat = Storage.of(old).flat()
        if nbytes and not Storage.of(old).nbytes % of.itemsize:
            return _lent(alias(copy_of_bits(flat, of)))
    padded = torch.zeros(nbytes // of.itemsize + 1, dtype=TORCH_DTYPES[of], device="cpu")
    padded.view(torch.uint8)[:nbytes] = _bytes_on_host(storage)[:nbytes]
    return _lent(uploaded(padded[: -(-nbytes // of.itemsize)], storage.device))


def _keeps_bits(old: dtype, new: dtype) -> bool:
    """Kernels read and write bools and complex numbers by value."""
    pair = {old, new}
    return pair == {float32, complex64} or pair.isdisjoint([bool_, complex64])


def _bytes_on_host(storage: torch.UntypedStorage) -> torch.Tensor:
    held = storage.elements
    on_host = downloaded(Storage.of(held).flat()).untyped_storage() if type(held) is Tensor else held
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(on_host)
