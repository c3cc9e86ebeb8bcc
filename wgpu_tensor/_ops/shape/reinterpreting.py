"""A tensor's bits as elements of another dtype: `view(dtype)`, `view_as_real` and `view_as_complex`.

Storage has one dtype, so the result is a copy. It refuses writes, which PyTorch would pass to the original.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._api.export import export
from ..._core import Storage, adopted, apply, holding, in_place_of_view, read, shared_array
from ..._core.autograd.tape import detach
from ..._core.mode import MODE, changed_mode
from ..._executors.registry import able_to_hold
from ..._graph import dtypes
from ..._graph.attributes import Result
from ..._graph.dtypes import dtype
from ..._graph.layout import Layout, contiguous, layout_of
from ..._graph.primitives import (
    Primitive,
    given_dtype,
    given_shape,
)
from ..base.sharing import over_memory
from ..elementwise.arithmetic import complex_
from .join import cat, stack

if TYPE_CHECKING:
    from ..._tensor import Tensor

_WORD_BYTES = 4

# (a whole storage, the first word to copy). attrs: a `Result`.
REINTERPRET = Primitive("reinterpret", given_shape, given_dtype, label="view(dtype)")


def reinterpreted(self: Tensor, of: dtype) -> Tensor:
    """`view(dtype)`: the same bytes as elements of another dtype, in a read-only copy."""
    if of is self.dtype:
        return self.view(self.shape)
    if not self.ndim and of.itemsize != self.itemsize:
        raise RuntimeError(f"view: a 0-dim tensor of {self.dtype} has no dim to hold the elements of {of}")
    return _below_transforms(detach(self), of, is_outermost=True)


def _below_transforms(tensor: Tensor, of: dtype, is_outermost: bool = False) -> Tensor:
    if tensor._level is not None:
        return tensor._level.wrap(_below_transforms(tensor._inner, of))
    with changed_mode(level=None):
        result = _shared(tensor, of) if tensor.is_cpu else in_place_of_view(copy_of_bits(tensor, of), tensor)
    return adopted(result) if is_outermost else result


def _shared(tensor: Tensor, of: dtype) -> Tensor:
    layout = _rescaled(tensor, of)
    span = Storage.of(tensor).flat(tensor._offset, tensor._layout.span if layout.numel else 0)
    return over_memory(shared_array(span).view(of._storage), layout, of)


def copy_of_bits(tensor: Tensor, of: dtype) -> Tensor:
    layout = _rescaled(tensor, of)
    if of not in tensor._executor.dtypes:
        return _shared(tensor._moved_to(able_to_hold(of, tensor._executor, warn=True), None), of)
    if not layout.numel or tensor.is_meta:
        return tensor.new_empty(layout.shape, dtype=of)
    if tensor.dtype is dtypes.bool_:
        return copy_of_bits(tensor.byte(), of)
    if of is dtypes.bool_:
        return copy_of_bits(tensor, dtypes.uint8).bool()
    if MODE.get().trace is None and isinstance(tensor._cell.node.data, np.ndarray):  # not yet uploaded
        span = read(Storage.of(tensor).flat(tensor._offset, tensor._layout.span)).view(of._storage)
        return Storage.of(holding(span, contiguous(span.shape), of, tensor._executor)).view(layout)
    if 8 not in (tensor.itemsize, of.itemsize):
        return _copied_words(tensor, layout, of)
    if tensor.itemsize == of.itemsize:
        return copy_of_bits(_halves(tensor), of).squeeze(-1)
    if tensor.itemsize == 8:
        return copy_of_bits(_halves(tensor).flatten(-2), of)
    words = copy_of_bits(tensor, dtypes.float32 if of.is_complex else dtypes.int32)
    low, high = words[..., ::2], words[..., 1::2]
    return complex_(low, high) if of.is_complex else (high.long() << 32) | (low.long() & 0xFFFFFFFF)


def _halves(tensor: Tensor) -> Tensor:
    """The two words of each 64-bit element, along a new last dim."""
    return stack(
        [tensor.real, tensor.imag] if tensor.is_complex() else [tensor.int(), (tensor >> 32).int()], -1
    )


def _rescaled(tensor: Tensor, of: dtype) -> Layout:
    """The layout of the same bytes, in elements of another size."""
    layout, own = tensor._layout, tensor.itemsize
    if own == of.itemsize:
        return layout
    counts = (tensor._offset, *layout.strides[:-1], layout.shape[-1])
    if layout.strides[-1] != 1 or any(count * own % of.itemsize for count in counts):
        raise RuntimeError(
            f"view: to read {tensor.dtype} as {of}, the last stride must be 1, and the last size, the other "
            f"strides and the offset must hold whole elements. They are {layout.shape}, {layout.strides} "
            f"and {tensor._offset}."
        )
    _, *strides, size = (count * own // of.itemsize for count in counts)
    return layout_of((*layout.shape[:-1], size), (*strides, 1))


def _copied_words(tensor: Tensor, layout: Layout, of: dtype) -> Tensor:
    if Storage.of(tensor).nbytes > tensor._executor.binding_bytes:
        tensor = tensor.clone()  # the kernel binds the whole storage
        layout = _rescaled(tensor, of)
    if Storage.of(tensor).nbytes > tensor._executor.binding_bytes:
        pieces = Storage.of(tensor).flat().split(tensor._executor.binding_bytes // 8)
        return Storage.of(cat([copy_of_bits(piece, of) for piece in pieces])).view(layout)
    first_word, skipped_bytes = divmod(tensor._offset * tensor.itemsize, _WORD_BYTES)
    offset = skipped_bytes // of.itemsize
    copy = apply(
        REINTERPRET, Storage.of(tensor).flat(), first_word, attrs=Result((offset + layout.span,), of)
    )
    return Storage.of(copy).view(layout, offset)


@export()
def view_as_real(input: Tensor) -> Tensor:
    """Real and imaginary parts along a new last dim. Unlike PyTorch's, it is a read-only copy."""
    return in_place_of_view(stack([input.real, input.imag], -1), input)


@export()
def view_as_complex(input: Tensor) -> Tensor:
    """The reverse of `view_as_real`, and a read-only copy too."""
    if input.shape[-1:] != (2,):
        raise RuntimeError(f"view_as_complex needs a last dimension of size 2, but got {tuple(input.shape)}")
    return in_place_of_view(complex_(*input.unbind(-1)), input)
