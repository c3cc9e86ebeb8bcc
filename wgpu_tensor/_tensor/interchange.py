"""DLPack, by way of the host. NumPy makes and reads the capsules, so no memory is shared with a tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import is_tensor, read
from .._core.autograd.tape import requires_grad
from .._executors.registry import DeviceLike
from .._graph import dtypes
from .._ops.base.creation import tensor

if TYPE_CHECKING:
    from . import Tensor

_HOST = 1, 0  # DLPack's code for main memory, and its index


def dlpack_device(self: Tensor) -> tuple[int, int]:
    """Where the exported copy lies: in main memory, whatever the tensor's device."""
    return _HOST


def dlpack(self: Tensor, *, stream: Any = None, copy: bool | None = None, **protocol: Any) -> Any:
    """A capsule that holds a copy of the tensor."""
    if requires_grad(self):
        raise BufferError("A tensor that requires grad cannot be exported. Export tensor.detach().")
    if copy is False:
        raise BufferError("A tensor is exported as a copy, so copy=False cannot be honoured.")
    if self.dtype is dtypes.bfloat16:
        raise BufferError("A tensor is exported through NumPy, which has no bfloat16. Call .float() first.")
    array = read(self)
    if any(stride < 0 for stride in array.strides):  # PyTorch cannot take these
        array = array.copy()
    return array.__dlpack__(stream=None if stream == -1 else stream, **protocol)


def to_dlpack(tensor: Tensor) -> Any:
    """A capsule for a library that does not call `__dlpack__` itself. It can be read once."""
    return dlpack(tensor.detach())


class _Capsule:
    """Offers a bare capsule by the protocol, which is all that NumPy accepts."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **protocol: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST


def from_dlpack(ext_tensor: Any, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """Copies another library's array in main memory, or a capsule, to `device`."""
    if is_tensor(ext_tensor):
        return ext_tensor.detach().to(device=device, copy=bool(copy))
    if copy is False:
        raise BufferError("from_dlpack copies another library's array, so copy=False cannot be honoured.")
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
    return tensor(array, device=device)
