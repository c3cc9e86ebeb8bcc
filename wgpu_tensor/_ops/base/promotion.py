"""Brings operands to one device and dtype, by PyTorch's rules. Primitives never convert by themselves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..._api.export import export
from ..._core import adopted, cast, generate, is_tensor, narrowed, on_one_device, widened
from ..._core.mode import MODE, autocast_dtype
from ..._executors.interface import Executor
from ..._executors.registry import able_to_hold, executor_for
from ..._graph import dtypes, host
from ..._graph.dtypes import OF_PYTHON, Number, dtype, float32
from ..._graph.layout import contiguous
from ..._graph.node import Supplied
from ..._graph.primitives import FILL
from .creation import tensor
from .scalars import as_number, scalar_for

if TYPE_CHECKING:
    from ..._tensor import Tensor

Operand: TypeAlias = "Tensor | Number | Supplied"


def in_full_precision(tensor: Tensor) -> Tensor:
    """For the functions that `autocast` keeps in float32."""
    return tensor if autocast_dtype(tensor) is None else widened(tensor)


def autocasted(*tensors: Any) -> Sequence[Any]:
    """The operands of a product, on one device, and in half precision under `autocast`. Some may be None."""
    tensors = on_one_device(narrowed(*tensors))
    if MODE.get().autocast is None:
        return tensors
    return [
        cast(each, autocast_dtype(each) or each.dtype)
        if each is not None and each.dtype._kind == "f32"
        else each
        for each in tensors
    ]


def scalar_tensor(value: Any, of: dtype, executor: Executor) -> Tensor:
    """A number as a zero-dimensional tensor."""
    return adopted(generate(FILL, contiguous(()), of, executor, scalar_for(value, of)))


def as_operand(given: Any) -> Any:
    """A tensor or a plain Python number, also from NumPy's arrays and scalars."""
    if is_tensor(given) or type(given) in OF_PYTHON or type(given) is Supplied:
        return given
    return tensor(given) if isinstance(given, np.ndarray) else as_number(given)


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


@export()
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
        of = dtypes.default()
    converted: list[Any] = [cast(each, of) if is_tensor(each) else scalar_for(each, of) for each in operands]
    if not any(is_tensor(each) for each in converted):
        converted[-1] = scalar_tensor(
            converted[-1], of, able_to_hold(of, executor or executor_for(None), warn=False)
        )
    return of, converted


def rounded_numbers(operands: list[Any], of: dtype) -> list[Any]:
    """Rounds Python floats to a half dtype. Otherwise `half(0.1) == 0.1` would be false."""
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
    """The error for a dtype that PyTorch has no kernel for. See `invalid_dtype` for the other kind."""
    return NotImplementedError(f"{name} is not implemented for {of}")


def invalid_dtype(name: str, of: dtype) -> RuntimeError:
    """The error for a dtype that PyTorch rejects when it checks the arguments: a plain RuntimeError."""
    return RuntimeError(f"{name} does not take {of}")


def check_not_complex(name: str, *operands: Any) -> None:
    """For the functions that need their operands to be ordered."""
    for operand in operands:
        if is_tensor(operand) and operand.dtype.is_complex:
            raise invalid_dtype(name, operand.dtype)
