"""Stands in for the functions by which PyTorch's pickles rebuild tensors.

Each checks its arguments, and makes nothing larger than they are.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._api import overrides
from .._graph import dtypes
from .._graph import layout as layouts
from .._graph.device import device
from .._graph.layout import Layout, Size, layout_of
from .._ops.base import legacy
from .._ops.base.creation import empty, tensor
from .._tensor import Tensor
from .._tensor.attributes import _PRIVATE_ATTRIBUTES
from .._tensor.storages import TypedStorage, UntypedStorage
from ..nn.parameter import Buffer, Parameter
from ..sparse._creation import rebuild_sparse_tensor_v1
from ._checks import counts_of, of_type
from ._format import STORAGE_CLASSES, Unsupported


class StorageClass(NamedTuple):
    dtype: dtypes.dtype


class SavedBytes(UntypedStorage):
    """Read once a tensor gives it a dtype, since a GPU cannot share memory between dtypes."""

    def __init__(self, read_as: Callable[[dtypes.dtype], Tensor]) -> None:
        self.read_as = read_as

    def finish(self) -> None:
        """Makes it an ordinary storage, for a file that holds it outside any tensor."""
        if "_flat" not in vars(self):
            self._flat = self.read_as(dtypes.uint8)
        del self.read_as
        self.__class__ = UntypedStorage  # type: ignore[assignment]


def with_attributes(target: Any, state: Any) -> Any:
    base = Tensor if isinstance(target, Tensor) else type(target)
    for attributes in state if type(state) is tuple else (state,):  # those in `__dict__`, and in slots
        for name, value in of_type(attributes or {}, dict).items():
            # The rest would hide a method, or a tensor's own state.
            if not (name.startswith("__") or name in _PRIVATE_ATTRIBUTES or hasattr(base, name)):
                setattr(target, name, value)
    return target


def _layout(shape: Any, strides: Any) -> Layout:
    shape, strides = counts_of(shape), counts_of(strides)
    if len(shape) != len(strides):
        raise ValueError(f"a tensor of shape {shape} has strides {strides}")
    return layout_of(shape, strides)


def _view(flat: Tensor, offset: Any, shape: Any, strides: Any, requires_grad: Any, flags: Any) -> Tensor:
    (offset,), layout = counts_of((offset,)), _layout(shape, strides)
    if layout.numel and offset + layout.span > len(flat):
        raise ValueError(f"a tensor of shape {layout.shape} reaches past the {len(flat)} elements stored")
    flags = of_type(flags or {}, dict)
    if flags.get("conj") or flags.get("neg"):
        # The whole storage, since an expanded view can be far larger.
        values = flat.conj() if flags.get("conj") else flat
        flat = -values if flags.get("neg") else values.clone()
    view = _core.Storage.of(flat).view(layout, flat._offset + offset)
    return view.requires_grad_(of_type(requires_grad, bool))


def _tensor(
    storage: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: Any = False,
    hooks: Any = None,
    flags: Any = None,
) -> Tensor:
    return _view(of_type(storage, TypedStorage)._flat, offset, shape, strides, requires_grad, flags)


def _tensor_over_bytes(
    storage: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: Any,
    hooks: Any,
    of: Any,
    flags: Any = None,
) -> Tensor:
    flat = storage._flat = of_type(storage, SavedBytes).read_as(of_type(of, dtypes.dtype))
    return _view(flat, offset, shape, strides, requires_grad, flags)


def _meta_tensor(of: Any, shape: Any, strides: Any, requires_grad: Any) -> Tensor:
    layout = _layout(shape, strides)
    flat = empty(layout.span if layout.numel else 0, dtype=of_type(of, dtypes.dtype), device="meta")
    return _view(flat, 0, shape, strides, requires_grad, None)


def _tensor_of_another_device(data: Any, of: Any, location: Any, requires_grad: Any) -> Tensor:
    """From a device without storages, such as XLA. Its values were copied out, and stay where they are."""
    if type(data) is np.ndarray:
        data = tensor(data, device="cpu")
    flat = _core.Storage.of(of_type(data, Tensor)).flat().to(of_type(of, dtypes.dtype))
    return _view(flat, data._offset, data.shape, data.stride(), requires_grad, None)


def _sparse_tensor(layout: Any, data: Any) -> Tensor:
    for part in of_type(data, tuple):
        of_type(part, Tensor, Size, tuple, bool, type(None))
        if isinstance(part, Tensor) and part.numel() > _core.Storage.of(part).size:
            raise ValueError("a sparse tensor has more entries than are stored")
    return rebuild_sparse_tensor_v1(of_type(layout, layouts.layout), data)


def parameter(data: Any = None, requires_grad: Any = True, hooks: Any = None, state: Any = None) -> Parameter:
    if not isinstance(data, Tensor):
        of_type(data, Tensor, type(None))
    return with_attributes(Parameter(data, of_type(requires_grad, bool)), state)


def _tensor_of_class(rebuild: Any, cls: Any, arguments: Any, state: Any) -> Tensor:
    if not any(rebuild is each for each in TENSOR_REBUILDERS.values()):
        raise TypeError("a tensor is made by something other than PyTorch's functions")
    if not (isinstance(cls, type) and issubclass(cls, Tensor)):
        raise TypeError("a tensor's class does not derive from Tensor")
    if cls is Tensor and type(state) is dict and state.get("_is_buffer") is True:
        cls, state = Buffer, {name: value for name, value in state.items() if name != "_is_buffer"}
    data = of_type(rebuild(*of_type(arguments, tuple)), Tensor)
    with overrides.suspended():
        made: Any = Tensor._make_subclass(cls, data, data.requires_grad)
    if not hasattr(cls, "__setstate__"):
        return with_attributes(made, state)
    made.__setstate__(state)
    return made


def set_early_state(target: Tensor, state: Any) -> None:
    """Before 0.4, PyTorch made a tensor or a parameter first, and gave it its contents afterwards."""
    if len(of_type(state, tuple)) == 4:
        target.data = _tensor(*state)
    elif len(state) == 5:
        target.requires_grad_(False).data = of_type(state[0], Tensor)
        target.requires_grad_(of_type(state[3], bool))
    else:
        target.requires_grad_(of_type(state[0], bool))


def _layout_named(name: Any) -> layouts.layout:
    if of_type(name, str).removeprefix("torch.") not in layouts.layout.__members__:
        raise Unsupported(f"it holds the layout {name}, which this package lacks")
    return layouts.layout[name.removeprefix("torch.")]


# What PyTorch can save and this package cannot load, by its path below `torch`, with the way out.
_LACKING = {
    r"_utils\._rebuild_sparse_csr\w+|(cuda\.)?sparse\.\w+Tensor": "an old sparse tensor. Save it anew",
    r"_utils\._rebuild_qtensor|qu?int\w+|QU?Int\w+Storage|per_\w+": "a quantized tensor. Dequantize it",
    r"_utils\._rebuild_nested_tensor": "a nested tensor. Save its `unbind()`",
    r"_utils\._rebuild_wrapper_subclass": "a wrapper subclass. Save the tensors inside it",
    r"(float|complex|bits|u?int)\d\w*": "a dtype that this package lacks. Convert it before saving",
}


def why_lacking(path: str) -> str | None:
    found = next(
        (text for pattern, text in _LACKING.items() if re.fullmatch(rf"torch\.({pattern})", path)), None
    )
    return found and f"it refers to {path}, and so holds {found}"


TENSOR_REBUILDERS: dict[str, Any] = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": _tensor_over_bytes,
    "torch._utils._rebuild_meta_tensor_no_storage": _meta_tensor,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": _tensor_of_another_device,
    "torch._utils._rebuild_device_tensor_from_numpy": _tensor_of_another_device,
}
_TENSOR_TYPES = {name: each for name, each in vars(legacy).items() if isinstance(each, legacy.TensorType)}

# A file may name these, but they allocate what their arguments say, so it may not pass them any.
ALLOCATORS = Tensor, TypedStorage, UntypedStorage, *_TENSOR_TYPES.values()

TENSOR_GLOBALS: dict[str, Any] = {
    **TENSOR_REBUILDERS,
    "torch._utils._rebuild_sparse_tensor": _sparse_tensor,
    "torch._utils._rebuild_parameter": parameter,
    "torch._utils._rebuild_parameter_with_state": parameter,
    "torch._tensor._rebuild_from_type_v2": _tensor_of_class,
    "torch.serialization._get_layout": _layout_named,
    "torch.Tensor": Tensor,
    "torch.nn.parameter.Parameter": Parameter,
    "torch.storage.TypedStorage": TypedStorage,
    "torch.storage.UntypedStorage": UntypedStorage,
    "torch.Size": lambda sizes: Size(of_type(each, int) for each in of_type(sizes, tuple, list)),
    "torch.device": lambda name, index=None: device(of_type(name, str), of_type(index, int, type(None))),
    "torch.torch_version.TorchVersion": lambda text: of_type(text, str),
    **{f"torch.{name}": each for name, each in dtypes.BY_NAME.items()},
    **{f"{home}.{name}": each for home in ("torch", "torch.cuda") for name, each in _TENSOR_TYPES.items()},
    **{
        f"{home}.{name}": StorageClass(each)
        for home in ("torch", "torch.cuda")
        for each, name in STORAGE_CLASSES.items()
    },
}
