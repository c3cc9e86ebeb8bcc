"""DLPack, for main memory. NumPy makes and reads the capsules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import is_tensor, read, shared_array
from .._core.autograd.tape import requires_grad
from .._executors.registry import DeviceLike
from .._graph import dtypes
from .._ops.base.sharing import from_numpy

if TYPE_CHECKING:
    from . import Tensor

_HOST = 1, 0  # DLPack's code for main memory, and its index
_WITH_READ_ONLY_FLAG = 1, 0  # the version of DLPack


def dlpack_device(self: Tensor) -> tuple[int, int]:
    """Where the exported elements lie: in main memory, whatever the tensor's device."""
    return _HOST


def dlpack(self: Tensor, *, stream: Any = None, copy: bool | None = None, **protocol: Any) -> Any:
    """A capsule that shares a CPU tensor's memory, or holds a read-only copy of a GPU tensor."""
    if requires_grad(self):
        raise BufferError("A tensor that requires grad cannot be exported. Export tensor.detach().")
    if copy is False and not self.is_cpu:
        raise BufferError("A tensor on a GPU is exported as a copy, so copy=False cannot be honoured.")
    if not dtypes.is_in_numpy(self.dtype):
        raise BufferError(
            f"A tensor is exported through NumPy, which has no {self.dtype}. Call .float() first."
        )
    array = read(self) if copy else shared_array(self)
    if not array.flags.writeable and tuple(protocol.get("max_version") or ()) < _WITH_READ_ONLY_FLAG:
        raise BufferError(
            "This library cannot be told that the exported copy is read-only, so its writes would be lost. "
            "Export tensor.cpu(), or a clone() of that."
        )
    return array.__dlpack__(stream=None if stream == -1 else stream, **protocol)


def to_dlpack(tensor: Tensor) -> Any:
    """A capsule for a library that does not call `__dlpack__` itself. It can be read once."""
    return (
        dlpack(tensor.detach())
        if tensor.is_cpu
        else dlpack(tensor.detach(), max_version=_WITH_READ_ONLY_FLAG)
    )


class _Capsule:
    """Offers a bare capsule by the protocol, which is all that NumPy accepts."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **protocol: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST


def from_dlpack(ext_tensor: Any, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """Another library's array in main memory, or a capsule, as a "cpu" tensor that shares its memory."""
    if is_tensor(ext_tensor):
        return ext_tensor.detach().to(device=device, copy=bool(copy))
    source: Any = _Capsule(ext_tensor) if type(ext_tensor).__name__ == "PyCapsule" else ext_tensor
    if not hasattr(source, "__dlpack__"):
        raise TypeError(
            f"from_dlpack takes a capsule or an array with __dlpack__, not {type(source).__name__}."
        )
    try:
        array = np.from_dlpack(source)
    except (BufferError, RuntimeError) as error:
        raise BufferError(
            f"from_dlpack reads through NumPy, so the array must be in main memory, and not bfloat16: {error}"
        ) from error
    shared = from_numpy(array)
    result = shared.to(device=device, copy=bool(copy))
    if copy is False and result is not shared:
        raise BufferError(
            f"from_dlpack cannot share main memory with {device}, so copy=False cannot be honoured."
        )
    return result
