"""The old way to name a dtype and to make a tensor: `FloatTensor` and its kin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..._core import TensorState
from ..._executors.registry import DeviceLike
from ..._graph import dtypes
from ..._graph.layout import Size
from .creation import empty
from .sharing import as_tensor

if TYPE_CHECKING:
    from ..._tensor import Tensor


@dataclass(frozen=True, repr=False)
class TensorType:
    """Makes tensors of one dtype, from data or from sizes. Unlike PyTorch's, it stands for no device."""

    name: str
    dtype: dtypes.dtype

    def __call__(self, *data: Any, device: DeviceLike = None) -> Tensor:
        if len(data) == 1 and not isinstance(data[0], int | Size):
            return as_tensor(data[0], self.dtype, device)
        return empty(*(data or (0,)), dtype=self.dtype, device=device)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, TensorState) and instance.dtype is self.dtype

    def __repr__(self) -> str:
        return f"torch.{self.name}Tensor"


BFloat16Tensor = TensorType("BFloat16", dtypes.bfloat16)
BoolTensor = TensorType("Bool", dtypes.bool_)
ByteTensor = TensorType("Byte", dtypes.uint8)
CharTensor = TensorType("Char", dtypes.int8)
DoubleTensor = TensorType("Double", dtypes.float64)
FloatTensor = TensorType("Float", dtypes.float32)
HalfTensor = TensorType("Half", dtypes.float16)
IntTensor = TensorType("Int", dtypes.int32)
LongTensor = TensorType("Long", dtypes.int64)
ShortTensor = TensorType("Short", dtypes.int16)

_TYPE_OF = {
    each.dtype: each
    for each in (
        *(BFloat16Tensor, BoolTensor, ByteTensor, CharTensor, DoubleTensor, FloatTensor, HalfTensor),
        *(IntTensor, LongTensor, ShortTensor),
        *(TensorType("ComplexFloat", dtypes.complex64), TensorType("ComplexDouble", dtypes.complex128)),
    )
}
_NAMED = {repr(each): each for each in _TYPE_OF.values()}


def type_of(of: dtypes.dtype) -> TensorType:
    return _TYPE_OF.get(of) or TensorType(of._name.capitalize().replace("Ui", "UI"), of)


def new(self: Tensor, *data: Any, device: DeviceLike = None) -> Tensor:
    """A tensor of this one's dtype and device, from data or from sizes."""
    return type_of(self.dtype)(*data, device=self.device if device is None else device)


def type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """Converts to a dtype, to a type such as `FloatTensor`, or to one named so. Alone, gives that name."""
    if dtype is None:
        return repr(type_of(self.dtype))
    if isinstance(dtype, str):
        name = dtype.replace(".cuda.", ".")
        if name not in _NAMED:
            raise ValueError(f"invalid type: {dtype!r}")
        return self.to(None if name == dtype else "webgpu", _NAMED[name].dtype)
    return self.to(dtype=dtype.dtype if isinstance(dtype, TensorType) else dtype)
