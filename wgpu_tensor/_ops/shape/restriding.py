"""`as_strided`, `resize_` and `set_`: layouts over a storage, from explicit sizes and strides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ..._api.export import export
from ..._api.keywords import Options
from ..._core import Storage, allocate, apply, is_tensor, overwrite, run_eagerly, wrap
from ..._core.autograd.tape import is_tracked
from ..._core.trace import note_addressing
from ..._core.updates import SELECT
from ..._graph import host
from ..._graph import layout as layouts
from ..._graph.layout import Layout, Selection, contiguous_format, memory_format
from ..base.arguments import integers, new_shape
from ..base.creation import empty
from .arranging import fill_region

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _layout(size: Sequence[int], stride: Sequence[int]) -> Layout:
    shape, strides = new_shape([size]), integers([stride])
    if len(shape) != len(strides) or min(strides, default=0) < 0:
        raise RuntimeError(f"sizes {shape} need as many strides, none negative, but got {strides}")
    return layouts.layout_of(shape, strides)


def _contains_view(tensor: Tensor, layout: Layout, offset: int) -> bool:
    return tensor._layout.dense and 0 <= offset - tensor._offset <= tensor.numel() - layout.span


def _covers(tensor: Tensor, layout: Layout, offset: int) -> bool:
    is_own = np.zeros(tensor._cell.node.size, bool)
    host.strided(is_own, tensor._layout, tensor._offset)[...] = True
    return bool(host.strided(is_own, layout, offset).all())


@export()
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """The view whose element `index` lies at `storage_offset + sum(index * stride)` in the storage."""
    note_addressing(input._cell)
    layout, offset = _layout(size, stride), input._offset if storage_offset is None else storage_offset
    if not layout.numel:
        return input.flatten()[:0].view(layout.shape)
    if not 0 <= offset <= input._cell.node.size - layout.span:
        raise RuntimeError(
            f"as_strided: sizes {layout.shape} and strides {layout.strides} from offset {offset} do not lie "
            f"within a storage of {input._cell.node.size} elements"
        )
    for whole in (input, input._base):
        if whole is not None and _contains_view(whole, layout, offset):
            if whole is not input and is_tracked(input) and not _covers(input, layout, offset):
                raise NotImplementedError(
                    "as_strided: derivatives need a view of the tensor's own elements. Use its base."
                )
            flat = whole.permute(layouts.storage_order(whole._layout)).view(-1)
            return apply(SELECT, flat, attrs=Selection.of_flat(layout, offset - whole._offset))
    if is_tracked(input):
        raise NotImplementedError("as_strided: derivatives need a view within a tensor that has no gaps")
    return wrap(input._cell, layout, offset, input.dtype, input._executor)


@export()
def as_strided_scatter(
    input: Tensor, src: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A copy with `as_strided(size, stride, storage_offset)` replaced by `src`."""
    if not input._layout.dense:
        raise NotImplementedError("as_strided_scatter needs a tensor that has no gaps. clone() it first.")
    note_addressing(input._cell)
    result = input.clone()
    offset = 0 if storage_offset is None else storage_offset - input._offset
    fill_region("as_strided_scatter", as_strided(result, size, stride, offset), src)
    return result


@export()
def empty_strided(size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]) -> Tensor:
    """A tensor with these strides, whose values are not set."""
    layout = _layout(size, stride)
    storage = empty(layout.span, **options)
    return as_strided(storage, size, stride).detach().requires_grad_(storage.requires_grad)


def new_empty_strided(
    self: Tensor, size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]
) -> Tensor:
    """`empty_strided`, by default with this tensor's dtype and device."""
    own: Options = {"dtype": self.dtype, "device": self.device}
    return empty_strided(size, stride, **(own | options))


def _check_rebindable(name: str, tensor: Tensor) -> None:
    if is_tracked(tensor):
        raise RuntimeError(f"{name} cannot change a tensor that requires grad, or one inside a transform")


@export()
def as_strided_(
    self: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Turns this tensor into its `as_strided` view. It must not require grad."""
    _check_rebindable("as_strided_", self)
    self.data = as_strided(self, size, stride, storage_offset)
    return self


def _grow_storage(tensor: Tensor, count: int) -> None:
    """Keeps the same cell, so that other views still share the storage."""
    old = Storage.of(tensor)
    if old.cell.frozen:
        raise RuntimeError("This tensor is a read-only copy, whose storage cannot grow. clone() it first.")
    run_eagerly("resizes a tensor")
    grown = Storage.of(allocate(layouts.contiguous((count,)), tensor.dtype, tensor._executor))
    overwrite(grown.flat(0, old.size), old.flat())
    old.cell.point_at(grown.cell.node)


def resize_(
    self: Tensor, *sizes: int | Sequence[int], memory_format: memory_format = contiguous_format
) -> Tensor:
    """Reads the storage at another shape, whatever the strides were. Elements that it gains are not set."""
    shape = new_shape(sizes)
    if shape == self.shape and memory_format is contiguous_format:
        return self
    _check_rebindable("resize_", self)
    layout = layouts.dense_in_order(shape, memory_format.order(len(shape)))
    if self._offset + layout.numel > self._cell.node.size:
        _grow_storage(self, self._offset + layout.numel)
    self.data = wrap(self._cell, layout, self._offset, self.dtype, self._executor)
    return self


@export()
def resize_as_(
    self: Tensor, the_template: Tensor, *, memory_format: memory_format = contiguous_format
) -> Tensor:
    """`resize_` to the shape of another tensor."""
    return resize_(self, the_template.shape, memory_format=memory_format)


def set_(
    self: Tensor,
    source: Any = None,
    storage_offset: int = 0,
    size: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
) -> Tensor:
    """Shares the memory of a tensor or a storage, whole or at a size and strides. With none, it empties."""
    _check_rebindable("set_", self)
    if source is None:
        source = self.new_empty(0)
    elif not is_tensor(source):
        source = source._flat if source._flat.dtype is self.dtype else source._flat.view(self.dtype)
    if (source.dtype, source.device) != (self.dtype, self.device):
        raise RuntimeError(f"set_: got {source.dtype} on {source.device} for {self.dtype} on {self.device}")
    if size is not None:
        strides = layouts.contiguous(new_shape([size])).strides if stride is None else stride
        source = as_strided(source.detach(), size, strides, source._offset + storage_offset)
    self.data = source
    return self


def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether the two are the same view of the same storage."""
    return (self.data_ptr(), self.shape, self.stride()) == (tensor.data_ptr(), tensor.shape, tensor.stride())
