"""ONNX Runtime's operators from codes to codes. Each dequantizes, computes in float32, and quantizes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._registry import Fixed, operator
from .integer_products import matmul_integer
from .pooling import global_average_pool
from .quantization import dequantize, quantize


def _like(codes: Tensor, result: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    return quantize(result, scale, codes.new_zeros(()) if zero_point is None else zero_point)


def _declare_binary(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @operator(f"com.microsoft.{name}")
    def binary(
        a: Tensor,
        a_scale: Fixed,
        a_zero: Tensor | None,
        b: Tensor,
        b_scale: Fixed,
        b_zero: Tensor | None,
        y_scale: Fixed,
        y_zero: Tensor | None = None,
    ) -> Tensor:
        return _like(
            a, function(dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero)), y_scale, y_zero
        )


_declare_binary("QLinearAdd", torch.add)
_declare_binary("QLinearMul", torch.mul)


@operator("com.microsoft.QLinearSigmoid")
def sigmoid(
    x: Tensor, x_scale: Fixed, x_zero: Tensor | None, y_scale: Fixed, y_zero: Tensor | None = None
) -> Tensor:
    return _like(x, dequantize(x, x_scale, x_zero).sigmoid(), y_scale, y_zero)


@operator("com.microsoft.QLinearSoftmax")
def softmax(
    x: Tensor,
    x_scale: Fixed,
    x_zero: Tensor | None,
    y_scale: Fixed,
    y_zero: Tensor | None = None,
    *,
    opset: int,  # of the Softmax that it replaced
    axis: int = -1,
) -> Tensor:
    scores = dequantize(x, x_scale, x_zero)
    weights = scores.softmax(axis) if opset >= 13 else scores.flatten(axis).softmax(-1).reshape(x.shape)
    return _like(x, weights, y_scale, y_zero)


@operator("com.microsoft.QLinearGlobalAveragePool")
def average(
    x: Tensor,
    x_scale: Fixed,
    x_zero: Tensor,
    y_scale: Fixed,
    y_zero: Tensor,
    *,
    channels_last: Literal[0] = 0,
) -> Tensor:
    return quantize(global_average_pool(dequantize(x, x_scale, x_zero)), y_scale, y_zero)


@operator("com.microsoft.QLinearConcat")
def concat(y_scale: Fixed, y_zero: Tensor, *triples: Fixed, axis: int) -> Tensor:
    parts = [dequantize(*triples[at : at + 3]) for at in range(0, len(triples), 3)]
    return quantize(torch.cat(parts, axis), y_scale, y_zero)


@operator("com.microsoft.QGemm")
def gemm(
    a: Tensor,
    a_scale: Fixed,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Fixed,
    b_zero: Tensor,
    bias: Tensor | None = None,
    y_scale: Fixed | None = None,
    y_zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    sums = matmul_integer(a.t() if transA else a, b.t() if transB else b, a_zero, b_zero)
    result = (sums if bias is None else sums + bias).float() * (alpha * a_scale * b_scale)
    return result if y_scale is None else _like(a, result, y_scale, y_zero)
