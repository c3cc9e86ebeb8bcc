"""Decides where an op runs when its operands lie on several devices."""

from __future__ import annotations

from typing import Any

from .._executors.interface import Executor
from .._executors.registry import META, able_to_hold
from .._graph import dtypes
from .state import TensorState, is_tensor


def on_one_device(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """Uploads the CPU tensors that stand beside GPU ones. For a dtype that GPUs lack, it downloads those."""
    executors = {each._executor for each in operands if isinstance(each, TensorState)}
    if len(executors) < 2 or all(each.is_host for each in executors):
        return operands
    tensors = [each for each in operands if is_tensor(each)]
    target = _destination(tensors)
    unheld = [each for each in tensors if each.dtype not in target.dtypes]
    if unheld and not all(_is_rounded_anyway(each, tensors) for each in unheld):
        stand_in = able_to_hold(unheld[0].dtype, target, warn=True)
        return tuple(each._moved_to(stand_in, None) if is_tensor(each) else each for each in operands)
    return tuple(
        each._moved_to(target, None if target is META else dtypes.single_precision(each.dtype))
        if is_tensor(each)
        else each
        for each in operands
    )


def _destination(tensors: list[Any]) -> Executor:
    executors = {each._executor for each in tensors}
    if META in executors:  # which only scalars may join, or a model that was never loaded would seem to run
        target: Executor = META
        others = [each._executor for each in tensors if each._executor is not META and each._layout.ndim]
    else:
        target, *others = (each for each in executors if not each.is_host)
    if others:
        raise RuntimeError(
            f"Expected all tensors on the same device, but found {target.device} and {others[0].device}."
        )
    return target


def _is_rounded_anyway(double: Any, tensors: list[Any]) -> bool:
    """By PyTorch's promotion, a scalar takes the precision of a tensor of its kind that has dims."""
    return (
        dtypes.is_double(double.dtype)
        and not double._layout.ndim
        and any(
            each._layout.ndim and each.dtype._kind and dtypes.is_differentiable(each.dtype)
            for each in tensors
        )
    )


def narrowed(*operands: Any) -> tuple[Any, ...]:
    """For an op that takes one dtype, where PyTorch would refuse a double beside a narrower float.

    Such a double becomes single if any of the tensors was meant for a GPU. Operands may be None.
    """
    if not _mixes_precisions(operands):
        return operands
    return tuple(
        each.to(dtypes.single_precision(each.dtype)) if is_tensor(each) else each for each in operands
    )


def in_precision_of(target: Any, values: Any) -> Any:
    """As `narrowed`, for values that are written into a target, which keeps its dtype."""
    is_same_kind = is_tensor(values) and values.dtype._category is target.dtype._category
    return values.to(target.dtype) if is_same_kind and _mixes_precisions((target, values)) else values


def _mixes_precisions(operands: tuple[Any, ...]) -> bool:
    for each in operands:  # the usual case, kept quick: all have a WGSL type
        if isinstance(each, TensorState) and not each.dtype._kind:
            break
    else:
        return False
    floats = [each for each in operands if is_tensor(each) and dtypes.is_differentiable(each.dtype)]
    is_for_gpu = any(each._executor.device._is_gpu or each._executor.instead_of for each in floats)
    return is_for_gpu and len({dtypes.is_double(each.dtype) for each in floats}) == 2
