"""The old way to make a sparse tensor: `sparse.FloatTensor` and its kin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._core import is_tensor
from .._executors.registry import DeviceLike
from .._graph import dtypes
from .._ops.base.arguments import integers
from .._ops.base.legacy import TensorType
from .._tensor import Tensor
from ._creation import sparse_coo_tensor
from ._tensor import SparseTensor, implements


@dataclass(frozen=True, repr=False)
class SparseTensorType(TensorType):
    """Makes COO tensors: from indices, values and perhaps a size, or from sizes alone."""

    def __call__(self, *data: Any, device: DeviceLike = None) -> Tensor:
        if data and is_tensor(data[0]):  # as in PyTorch, the values keep their dtype
            return sparse_coo_tensor(*data, device=device)
        return sparse_coo_tensor(size=integers(data or (0,)), dtype=self.dtype, device=device)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, SparseTensor) and instance.is_sparse and instance.dtype is self.dtype

    def __repr__(self) -> str:
        return f"torch.sparse.{self.name}Tensor"


BFloat16Tensor = SparseTensorType("BFloat16", dtypes.bfloat16)
ByteTensor = SparseTensorType("Byte", dtypes.uint8)
CharTensor = SparseTensorType("Char", dtypes.int8)
DoubleTensor = SparseTensorType("Double", dtypes.float64)
FloatTensor = SparseTensorType("Float", dtypes.float32)
HalfTensor = SparseTensorType("Half", dtypes.float16)
IntTensor = SparseTensorType("Int", dtypes.int32)
LongTensor = SparseTensorType("Long", dtypes.int64)
ShortTensor = SparseTensorType("Short", dtypes.int16)


@implements("type")
def _type(self: SparseTensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    values = self._entries.values
    if dtype is None:
        return values.type().replace("torch.", "torch.sparse.")
    converted = values.type(dtype.replace(".sparse.", ".") if isinstance(dtype, str) else dtype)
    return self if converted is values else self._with_values(converted)
