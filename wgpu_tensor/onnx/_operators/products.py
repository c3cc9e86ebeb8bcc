"""Matrix products."""

from __future__ import annotations

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._core import widened
from .._registry import Operand, operator


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def _transposed_if(flag: int, x: Tensor) -> Tensor:
    return x.mT if flag and x.ndim > 1 else x


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Operand | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    result = widened(_transposed_if(transA, a)) @ widened(_transposed_if(transB, b))
    if alpha != 1:
        result = result * alpha
    if c is not None and beta:
        result = result.add(c) if beta == 1 else result + beta * c
    return result.to(a.dtype)


@operator("com.microsoft.FusedMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    a, b = a.movedim(0, -2) if transBatchA else a, b.movedim(0, -2) if transBatchB else b
    return gemm(a, b, alpha=alpha, transA=transA, transB=transB)


@operator("GroupedMatMul")
def grouped_matmul(
    rows: Tensor, weights: Tensor, groups: Tensor, bias: Tensor | None = None, *, transB: int = 0
) -> Tensor:
    """Multiplies by every group's matrix, which takes less memory than gathering one for each row."""
    products = widened(rows) @ widened(_transposed_if(transB, weights))
    if bias is not None:
        products = products + bias.unsqueeze(1)
    return products[groups, torch.arange(len(rows), device=rows.device).unsqueeze(1)].to(rows.dtype)


@operator("Einsum")
def einsum(first: Tensor, *others: Tensor, equation: str) -> Tensor:
    return torch.einsum(equation, first, *others).to(first.dtype)


@operator("Det")
def determinant(x: Tensor) -> Tensor:
    return torch.linalg.det(widened(x)).to(x.dtype)
