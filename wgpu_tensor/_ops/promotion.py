"""Brings operands to one device and dtype, by PyTorch's rules. Primitives never convert by themselves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._core import adopted, apply, generate, is_tensor, on_one_device, supplied
from .._devices import executor_for
from .._graph import dtypes, host
from .._graph.dtypes import OF_PYTHON, Category, Number, dtype, float32
from .._graph.executor import Executor
from .._graph.layout import contiguous
from .._graph.node import Supplied
from .._graph.primitives import COPY, FILL
from .._mode import MODE

if TYPE_CHECKING:
    from .._tensor import Tensor

Operand: TypeAlias = "Tensor | Number | Supplied"


def cast(tensor: Tensor, of: dtype) -> Tensor:
    """`tensor` in a dtype; itself, if it has that one."""
    return tensor if tensor.dtype is of else apply(COPY, tensor, attrs=(of, False))


def widened(tensor: Tensor) -> Tensor:
    """A half tensor as float32, so that a composite function rounds only once."""
    return cast(tensor, float32) if dtypes.is_half(tensor.dtype) else tensor


def in_full_precision(tensor: Tensor) -> Tensor:
    """For the functions that `autocast` keeps in float32."""
    return tensor if MODE.get().autocast is None else widened(tensor)


def autocasted(*tensors: Any) -> Sequence[Any]:
    """For the functions that `autocast` runs in half precision. Operands may be None."""
    of = MODE.get().autocast
    if of is None:
        return tensors
    return [cast(each, of) if each is not None and each.dtype._kind == "f32" else each for each in tensors]


def scalar_for(value: Any, of: dtype) -> Any:
    """A number as the Python type that kernels take for a dtype. Integers wrap."""
    if type(value) is Supplied:
        source: Any = value
        if type(source.value) is of._python:
            return value
        return supplied(lambda: scalar_for(source.value, of))
    convert: Any = of._python
    value = convert(value)
    if of._category is not Category.INTEGER:
        return value
    if not -(1 << 63) <= value < 1 << 64:
        raise OverflowError(f"{value} does not fit in 64 bits")
    count = 1 << (8 * of.itemsize)
    lowest = -count // 2 if of.is_signed else 0
    return (value - lowest) % count + lowest


def scalar_tensor(value: Any, of: dtype, executor: Executor) -> Tensor:
    """A number as a zero-dimensional tensor."""
    return adopted(generate(FILL, contiguous(()), of, executor, scalar_for(value, of)))


def as_operand(given: Any) -> Any:
    """A tensor or a plain Python number, also from NumPy's arrays and scalars."""
    if is_tensor(given) or type(given) in OF_PYTHON or type(given) is Supplied:
        return given
    if isinstance(given, np.generic):
        return given.item()
    if isinstance(given, np.ndarray):
        from .creation import tensor

        return tensor(given)
    for python_type in OF_PYTHON:  # a subclass, such as an IntEnum
        if isinstance(given, python_type):
            return python_type(given)
    raise TypeError(f"expected a Tensor or a number, but got {type(given).__name__}")


def common_dtype(operands: Sequence[Any]) -> dtype:
    """The promoted dtype. Numbers and zero-dimensional tensors count only if of a higher category."""
    ranks: list[dtype | None] = [None, None, None]  # of tensors, zero-dimensional tensors, and numbers
    for operand in operands:
        if is_tensor(operand):
            rank, of = 0 if operand._layout.ndim else 1, operand.dtype
        else:
            rank, of = 2, OF_PYTHON[type(operand.value if type(operand) is Supplied else operand)]
        so_far = ranks[rank]
        ranks[rank] = of if so_far is None else dtypes.promote_types(so_far, of)
    result = dtypes.promote_weaker(ranks[0], dtypes.promote_weaker(ranks[1], ranks[2]))
    assert result is not None
    return result


def result_type(tensor1: Operand, tensor2: Operand) -> dtype:
    """The dtype of `tensor1 + tensor2`."""
    return common_dtype([as_operand(tensor1), as_operand(tensor2)])


def promoted(
    *given: Any, to_float: bool = False, executor: Executor | None = None
) -> tuple[dtype, list[Any]]:
    """Operands of one dtype, of which at least one is a tensor. That one is made on `executor` if need be."""
    operands = on_one_device(tuple(map(as_operand, given)))
    of = common_dtype(operands)
    if to_float and not dtypes.is_differentiable(of):
        of = float32
    converted: list[Any] = [cast(each, of) if is_tensor(each) else scalar_for(each, of) for each in operands]
    if not any(is_tensor(each) for each in converted):
        converted[-1] = scalar_tensor(converted[-1], of, executor or executor_for(None))
    return of, converted


def rounded_numbers(operands: list[Any], of: dtype) -> list[Any]:
    """Python floats as a half dtype holds them. Or `half(0.1) == 0.1` would be false."""
    if not dtypes.is_half(of):
        return operands
    return [float(host.decode(host.encode(x, of), of)) if type(x) is float else x for x in operands]


def all_tensors(*given: Any, to_float: bool = False) -> tuple[dtype, list[Tensor]]:
    """The promoted dtype, and the operands as tensors in which a composite function can work it out."""
    if {getattr(each, "dtype", None) for each in given} == {float32}:
        return float32, list(given)
    of, operands = promoted(*given, to_float=to_float)
    executor = next(each._executor for each in operands if is_tensor(each))
    wide = dtypes.accumulator(of)
    return of, [
        cast(each, wide) if is_tensor(each) else scalar_tensor(each, wide, executor) for each in operands
    ]


def unsupported(name: str, of: dtype) -> NotImplementedError:
    """The error for a function that does not take a dtype."""
    return NotImplementedError(f"{name} is not implemented for {of}")
