"""Arithmetic on two or more operands, which broadcast as in NumPy."""

from __future__ import annotations

from functools import reduce
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._core import widened
from .._registry import Operand, operator


@operator("Add")
def add(a: Operand, b: Operand) -> Tensor:
    return a + b


@operator("Sub")
def sub(a: Operand, b: Operand) -> Tensor:
    return a - b


@operator("Mul")
def mul(a: Operand, b: Operand) -> Tensor:
    return a * b


@operator("Div")
def div(a: Operand, b: Operand) -> Tensor:
    is_float = torch.result_type(a, b).is_floating_point
    return torch.div(a, b, rounding_mode=None if is_float else "trunc")


@operator("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: Literal[0, 1] = 0) -> Tensor:
    if fmod:
        return a.fmod(b)
    rest = a.remainder(b)
    return rest.copysign(b) if rest.is_floating_point() else rest  # a zero takes the divisor's sign too


@operator("Pow")
def power(base: Tensor, exponent: Operand) -> Tensor:
    """The exponent may have any type. The result has the base's."""
    if base.is_floating_point():
        return (widened(base) ** exponent).to(base.dtype)
    exponent = torch.as_tensor(exponent, device=base.device)
    whole = exponent.long()
    result = base**whole
    if exponent.is_floating_point():  # float32 is too coarse for whole powers
        result = result.where(whole == exponent, (base**exponent).long())
    return result.to(base.dtype)


@operator("Max")
def maximum(first: Tensor, *others: Tensor) -> Tensor:
    return reduce(torch.maximum, others, first)


@operator("Min")
def minimum(first: Tensor, *others: Tensor) -> Tensor:
    return reduce(torch.minimum, others, first)


@operator("Sum")
def total(first: Tensor, *others: Tensor) -> Tensor:
    return sum(others, widened(first)).to(first.dtype)


@operator("Mean")
def mean(first: Tensor, *others: Tensor) -> Tensor:
    return (sum(others, widened(first)) / (1 + len(others))).to(first.dtype)


@operator("Clip")
def clip(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    raised = input if min is None else input.clamp(min=min)
    return raised if max is None else raised.clamp(max=max)
