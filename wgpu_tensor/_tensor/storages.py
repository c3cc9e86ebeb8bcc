"""The memory behind a tensor, as PyTorch's storage objects show it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._core import Storage
from .._executors.registry import DeviceLike
from .._graph import dtypes
from .._graph.device import device as Device
from .._ops.base.creation import empty
from .._ops.base.sharing import from_numpy

if TYPE_CHECKING:
    from . import Tensor


class _Storage:
    _flat: Tensor

    @classmethod
    def _over(cls, flat: Tensor) -> Self:
        made = object.__new__(cls)
        made._flat = flat
        return made

    @classmethod
    def _of(cls, tensor: Tensor) -> Self:
        if tensor._level is not None:
            raise NotImplementedError("A tensor inside a function transform has no storage of its own.")
        return cls._over(Storage.of(tensor).flat())

    def _elements(self) -> Tensor:
        return self._flat

    @property
    def device(self) -> Device:
        """Where it lies."""
        return self._flat.device

    def data_ptr(self) -> int:
        """That of its first element. It is equal for the storages of tensors that share memory."""
        return self._flat.data_ptr()

    def nbytes(self) -> int:
        """Its size in bytes."""
        return self._flat.nbytes

    def element_size(self) -> int:
        """The bytes of one element."""
        return self._flat.itemsize

    def size(self) -> int:
        """The number of elements."""
        return self.nbytes() // self.element_size()

    def tolist(self) -> list[Any]:
        """The elements, as Python numbers."""
        return self._elements().tolist()

    def __len__(self) -> int:
        return self.size()

    def __getitem__(self, index: int | slice) -> Any:
        part = self._elements()[index]
        if not isinstance(index, slice):
            return part.item()
        # It starts a storage of its own, which can then be viewed as a wider dtype.
        return self._over(from_numpy(part.numpy()) if part.is_cpu and part.dtype is dtypes.uint8 else part)

    def __setitem__(self, index: int | slice, value: Any) -> None:
        self._elements()[index] = value

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.nbytes()} bytes on {self.device}>"


class UntypedStorage(_Storage):
    """The bytes that a tensor shares with its views. On a GPU, those of a wider dtype cannot be written."""

    def __init__(self, size: int = 0, *, device: DeviceLike = "cpu") -> None:
        self._flat = empty(size, dtype=dtypes.uint8, device=device)

    @classmethod
    def from_file(cls, filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0) -> Self:
        """Maps the first `nbytes` of a file. Only if `shared` do writes reach it."""
        if not nbytes:
            return cls()
        return cls._over(from_numpy(np.memmap(filename, np.uint8, "r+" if shared else "c", shape=(nbytes,))))

    def _elements(self) -> Tensor:
        return self._flat.view(dtypes.uint8)

    def element_size(self) -> int:
        """1."""
        return 1

    def untyped(self) -> Self:
        """This storage itself."""
        return self


class TypedStorage(_Storage):
    """The elements that a tensor shares with its views."""

    @property
    def dtype(self) -> dtypes.dtype:
        """That of its elements."""
        return self._flat.dtype

    def untyped(self) -> UntypedStorage:
        """The same memory, as bytes."""
        return UntypedStorage._over(self._flat)


def is_storage(obj: object) -> bool:
    """Whether it is an `UntypedStorage` or a `TypedStorage`."""
    return isinstance(obj, _Storage)
