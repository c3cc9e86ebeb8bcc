"""The primitive that copies and converts."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from .._graph import dtypes
from .._graph import layout as layouts
from .._graph.attributes import Conversion
from .._graph.dtypes import dtype
from .._graph.primitives import Operands, Pointwise, Signature, given_dtype, in_order, row_major
from . import chunks
from .dispatch import apply
from .rules import BROADCAST, LINEAR, Rule

if TYPE_CHECKING:
    from .._tensor import Tensor

_conversion = cache(Conversion)  # several times quicker than making one


def _signature(operands: Operands, attrs: Conversion) -> Signature:
    (source,) = operands
    if attrs.row_major:
        return row_major(source.shape, operands)
    if source.dense:
        return in_order(operands, layouts.storage_order(source))._replace(result=source)
    return in_order(operands, layouts.memory_order(source))


COPY = Pointwise(
    "copy",
    signature=_signature,
    result_dtype=given_dtype,
    vjp=[Rule(lambda g, spec: cast(g, spec.dtype))],
    jvp=LINEAR,
    batch=BROADCAST,
    in_chunks=chunks.ELEMENTWISE,
    label="to_copy",
)


def copied(tensor: Tensor, row_major: bool = False) -> Tensor:
    return apply(COPY, tensor, attrs=_conversion(tensor.dtype, row_major))


def cast(tensor: Tensor, of: dtype) -> Tensor:
    """`tensor` in a dtype; itself, if it has that one. It leaves a GPU that lacks the dtype."""
    if tensor.dtype is of:
        return tensor
    if of not in tensor._executor.dtypes:
        return tensor._moved_to(tensor._executor, of)
    return apply(COPY, tensor, attrs=_conversion(of))


def widened(tensor: Tensor) -> Tensor:
    """A half tensor as float32, so that a composite function rounds only once."""
    return cast(tensor, dtypes.float32) if dtypes.is_half(tensor.dtype) else tensor
