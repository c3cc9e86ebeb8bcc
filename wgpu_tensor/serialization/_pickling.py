"""Writes a checkpoint's pickle, in the terms that PyTorch's own would use."""

from __future__ import annotations

import copyreg
import pickle
from collections import OrderedDict
from typing import IO, Any, NamedTuple, NoReturn

from .. import _core
from .._api import overrides
from .._core.autograd.hooks import RemovableHandle
from .._graph import layout as layouts
from .._graph.device import device
from .._graph.dtypes import dtype
from .._graph.node import Cell
from .._tensor import Tensor
from .._tensor.storages import TypedStorage, UntypedStorage
from ..nn import Module
from ..nn.parameter import Buffer, Parameter, is_lazy
from ..optim import Optimizer
from ..sparse._creation import stored_form
from ._format import STORAGE_CLASSES
from ._pytorch_names import pytorch_name
from ._pytorch_state import Exporter, WrappedHook

_Reduced = tuple[Any, ...]


class _Name(NamedTuple):
    """Something of PyTorch's, which the pickle refers to though it cannot be imported here."""

    module: str
    name: str

    def __call__(self) -> NoReturn:
        raise TypeError("Pickle insists on a callable, but only the reader calls it.")


class SavedStorage(NamedTuple):
    key: str
    elements: Tensor  # flat

    @property
    def length(self) -> int:
        """In elements, or in bytes for a dtype that is stored untyped."""
        return len(self.elements) if self.elements.dtype in STORAGE_CLASSES else self.elements.nbytes


def _name_of(value: Any) -> tuple[str, str] | None:
    if isinstance(value, _Name):
        return value
    if isinstance(value, dtype):
        return "torch", value._name
    if value is RemovableHandle:
        return "torch.utils.hooks", "RemovableHandle"
    return WrappedHook.PATH if value is WrappedHook else pytorch_name(value)


class Pickler(pickle._Pickler):
    """Pickle's Python implementation, since the C one only writes names that it can import."""

    def __init__(self, file: IO[bytes], protocol: int, is_legacy: bool) -> None:
        super().__init__(file, protocol)
        self.storages: dict[Cell, SavedStorage] = {}
        self._is_legacy = is_legacy
        self._exporter = Exporter()

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if path := _name_of(obj):
            self.write(pickle.GLOBAL + "{}\n{}\n".format(*path).encode())  # type: ignore[attr-defined]
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, TypedStorage | UntypedStorage):
            flat = obj._elements()
            obj = self._storage(flat if len(flat) == _core.Storage.of(flat).size else flat.clone())
        if not isinstance(obj, SavedStorage):
            return None
        typed = STORAGE_CLASSES.get(obj.elements.dtype)
        storage_class = _Name("torch", typed) if typed else _Name("torch.storage", "UntypedStorage")
        fields = "storage", storage_class, obj.key, "cpu", obj.length
        return (*fields, None) if self._is_legacy else fields

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor) and getattr(obj, "_is_saved_as_plain", False):
            obj = obj.detach()
        if isinstance(obj, Tensor) and obj.layout is not layouts.layout.strided:
            return _Name("torch._utils", "_rebuild_sparse_tensor"), _sparse_arguments(obj)
        if isinstance(obj, Tensor) and type(obj).__reduce_ex__ is Tensor.__reduce_ex__:
            with overrides.suspended():
                return self._reduce_tensor(obj)
        if isinstance(obj, Module | Optimizer) and type(obj) not in copyreg.dispatch_table:
            return self._with_pytorchs_state(obj)
        if type(obj) is RemovableHandle:
            table, key = obj.__reduce__()[1]
            return copyreg.__newobj__, (RemovableHandle,), (self._exporter.table(table), key)  # type: ignore[attr-defined]
        if isinstance(obj, layouts.Size):
            return _Name("torch", "Size"), (tuple(obj),)
        if isinstance(obj, layouts.layout):
            return _Name("torch.serialization", "_get_layout"), (str(obj),)
        if isinstance(obj, device):
            return _Name("torch", "device"), (str(obj).replace("webgpu", "cuda"),)
        return NotImplemented

    def _with_pytorchs_state(self, owner: Module | Optimizer) -> Any:
        reduced = owner.__reduce_ex__(self.proto)  # type: ignore[attr-defined]
        if isinstance(reduced, str) or len(reduced) < 3 or type(reduced[2]) is not dict:
            return reduced
        return *reduced[:2], self._exporter.state(owner, reduced[2]), *reduced[3:]

    def _reduce_tensor(self, tensor: Tensor) -> _Reduced:
        if is_lazy(tensor):
            raise ValueError("save: a lazy module's parameter has no values yet. Run the module once first.")
        cls, state = type(tensor), _state_of(tensor)
        if issubclass(cls, Parameter):  # as in PyTorch, a subclass of it loads as a Parameter
            arguments: _Reduced = tensor.detach(), tensor.requires_grad, OrderedDict()
            if state:
                return _Name("torch._utils", "_rebuild_parameter_with_state"), (*arguments, state)
            return _Name("torch._utils", "_rebuild_parameter"), arguments
        if cls is Buffer:  # in PyTorch, a tensor with a mark
            cls, state = Tensor, state | {"_is_buffer": True}
        rebuild, arguments = self._reduce_values(tensor)
        if cls is Tensor and not state:
            return rebuild, arguments
        return _Name("torch._tensor", "_rebuild_from_type_v2"), (rebuild, cls, arguments, state)

    def _reduce_values(self, tensor: Tensor) -> tuple[_Name, _Reduced]:
        data = _core.live(tensor).detach()
        if data._level is not None:
            raise RuntimeError("save: this tensor belongs to a function transform that is still running.")
        if any(stride < 0 for stride in data._layout.strides):  # PyTorch has no such strides
            data = data.clone()
        shared = data._layout.shape, data._layout.strides, tensor.requires_grad
        if data.is_meta:
            return _Name("torch._utils", "_rebuild_meta_tensor_no_storage"), (data.dtype, *shared)
        arguments: _Reduced = self._storage(data), data._offset, *shared, OrderedDict()
        if data.dtype in STORAGE_CLASSES:
            return _Name("torch._utils", "_rebuild_tensor_v2"), arguments
        return _Name("torch._utils", "_rebuild_tensor_v3"), (*arguments, data.dtype)

    def _storage(self, tensor: Tensor) -> SavedStorage:
        cell = tensor._cell
        if cell not in self.storages:
            self.storages[cell] = SavedStorage(str(len(self.storages)), _core.Storage.of(tensor).flat())
        return self.storages[cell]


def _sparse_arguments(tensor: Any) -> _Reduced:
    _, data = stored_form(tensor)
    return tensor.layout, tuple(each.detach() if isinstance(each, Tensor) else each for each in data)


def _state_of(tensor: Tensor) -> Any:
    """The attributes that the program has set, or what a subclass's own `__getstate__` gives."""
    if type(tensor).__getstate__ is not object.__getstate__:
        return tensor.__getstate__()
    slots = set(copyreg._slotnames(type(tensor))) - set(copyreg._slotnames(Tensor))  # type: ignore[attr-defined]
    in_slots = {name: getattr(tensor, name) for name in sorted(slots) if hasattr(tensor, name)}
    return (tensor._attributes(), in_slots) if in_slots else tensor._attributes()
