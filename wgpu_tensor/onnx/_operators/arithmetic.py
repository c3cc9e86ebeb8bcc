"""Arithmetic on two or more operands, which broadcast as in NumPy."""

from __future__ import annotations

import wgpu_tensor as torch
from wgpu_tensor import Tensor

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


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b
