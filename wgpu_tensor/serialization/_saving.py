"""Writes checkpoints."""

from __future__ import annotations

import io
import json
import os
import pickle
from collections import OrderedDict
from typing import IO, Any, NamedTuple, NoReturn

from .. import _core
from .._graph.device import device
from .._graph.dtypes import dtype
from .._graph.layout import Size
from .._graph.node import Cell
from .._support.files import atomic_write
from .._tensor import Tensor
from ..nn.parameter import Parameter, is_lazy
from ._archive import ArchiveWriter
from ._format import DEVICES_RECORD, PICKLE_RECORD, STORAGE_CLASSES


def save(
    obj: object,
    f: str | os.PathLike[str] | IO[bytes],
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Writes `obj` to a path or a binary file, so that `load` and PyTorch's own `torch.load` can read it.

    Tensors that share storage still do when loaded, so a small view saves all of its base. At a path, the
    new file appears whole or not at all.
    """
    if pickle_module is not pickle:
        raise NotImplementedError("save: pickle_module is not supported.")
    if not _use_new_zipfile_serialization:
        raise NotImplementedError("save: only the zip format is supported.")
    if not isinstance(f, str | os.PathLike) and not hasattr(f, "write"):
        raise AttributeError(f"save: expected a path or a file with write(), not {type(f).__name__}.")
    if isinstance(f, io.TextIOBase):
        raise TypeError("save: the file is open for text. Open it with mode 'wb'.")
    description = io.BytesIO()
    pickler = _Pickler(description, pickle_protocol)
    pickler.dump(obj)
    if isinstance(f, str | os.PathLike):
        if not os.path.isdir(folder := os.path.dirname(f) or "."):
            raise RuntimeError(f"save: the parent directory {folder} does not exist.")
        with atomic_write(f) as file:
            _write_archive(file, description.getvalue(), pickler.storages)
    else:
        _write_archive(f, description.getvalue(), pickler.storages)


class _Name(NamedTuple):
    """Something of PyTorch's, which the pickle refers to though it cannot be imported here."""

    module: str
    name: str

    def __call__(self) -> NoReturn:
        raise TypeError("Pickle insists on a callable, but only the reader calls it.")


class _Storage(NamedTuple):
    key: str
    elements: Tensor  # flat


class _Pickler(pickle._Pickler):
    """Pickle's Python implementation, since the C one only writes names that it can import."""

    def __init__(self, file: IO[bytes], protocol: int) -> None:
        super().__init__(file, protocol)
        self.storages: dict[Cell, _Storage] = {}

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, dtype):
            obj = _Name("torch", obj._name)
        if isinstance(obj, _Name):
            self.write(pickle.GLOBAL + f"{obj.module}\n{obj.name}\n".encode())  # type: ignore[attr-defined]
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def persistent_id(self, obj: Any) -> Any:
        if not isinstance(obj, _Storage):
            return None
        return (
            "storage",
            _Name("torch", STORAGE_CLASSES[obj.elements.dtype]),
            obj.key,
            "cpu",
            len(obj.elements),
        )

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return self._reduce_tensor(obj)
        if isinstance(obj, Size):
            return _Name("torch", "Size"), (tuple(obj),)
        if isinstance(obj, device):
            return _Name("torch", "device"), (str(obj).replace("webgpu", "cuda"),)
        return NotImplemented

    def _reduce_tensor(self, tensor: Tensor) -> tuple[Any, ...]:
        if is_lazy(tensor):
            raise ValueError("save: a lazy module's parameter has no values yet. Run the module once first.")
        attributes = {name: value for name, value in vars(tensor).items() if not name.startswith("_")}
        if isinstance(tensor, Parameter):
            arguments: tuple[Any, ...] = tensor.detach(), tensor.requires_grad, OrderedDict()
            if attributes:
                return _Name("torch._utils", "_rebuild_parameter_with_state"), (*arguments, attributes)
            return _Name("torch._utils", "_rebuild_parameter"), arguments

        data = _core.live(tensor).detach()
        if data._level is not None:
            raise RuntimeError("save: this tensor belongs to a function transform that is still running.")
        if any(stride < 0 for stride in data._layout.strides):  # PyTorch has no such strides
            data = data.clone()
        rebuild = _Name("torch._utils", "_rebuild_tensor_v2")
        layout = data._layout
        arguments = (
            self._storage(data),
            data._offset,
            layout.shape,
            layout.strides,
            tensor.requires_grad,
            OrderedDict(),
        )
        if attributes:
            with_attributes = rebuild, _Name("torch", "Tensor"), arguments, attributes
            return _Name("torch._tensor", "_rebuild_from_type_v2"), with_attributes
        return rebuild, arguments

    def _storage(self, tensor: Tensor) -> _Storage:
        cell = tensor._cell
        if cell not in self.storages:
            elements = _core.Storage.of(tensor).flat()
            self.storages[cell] = _Storage(str(len(self.storages)), elements)
        return self.storages[cell]


def _write_archive(file: IO[bytes], description: bytes, storages: dict[Cell, _Storage]) -> None:
    devices = {key: str(elements.device) for key, elements in storages.values() if elements.is_cuda}
    archive = ArchiveWriter(file)
    archive.add(f"archive/{PICKLE_RECORD}", description)
    archive.add("archive/byteorder", b"little")
    for key, elements in storages.values():
        archive.add(f"archive/data/{key}", _core.read(elements).view("uint8").data)
    archive.add("archive/version", b"3\n")
    if devices:
        archive.add(f"archive/{DEVICES_RECORD}", json.dumps(devices).encode())
    archive.finish()
