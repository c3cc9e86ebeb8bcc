"""Comparisons, and operators on truth values and bits."""

from __future__ import annotations

import math
import operator as python
from collections.abc import Callable
from typing import Any, Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._registry import Operand, operator


def _binary(function: Callable[[Any, Any], Tensor]) -> Callable[..., Tensor]:
    def binary(a: Operand, b: Operand) -> Tensor:
        return function(a, b)

    return binary


operator("Equal")(_binary(python.eq))
operator("Less")(_binary(python.lt))
operator("LessOrEqual")(_binary(python.le))
operator("Greater")(_binary(python.gt))
operator("GreaterOrEqual")(_binary(python.ge))
operator("And", "BitwiseAnd")(_binary(python.and_))
operator("Or", "BitwiseOr")(_binary(python.or_))
operator("Xor", "BitwiseXor")(_binary(python.xor))


@operator("Not", "BitwiseNot")
def invert(x: Tensor) -> Tensor:
    return ~x


@operator("BitShift")
def shift(x: Tensor, y: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return x << y if direction == "LEFT" else x >> y


@operator("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return ((x == -math.inf) & bool(detect_negative)) | ((x == math.inf) & bool(detect_positive))


@operator("Where")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return torch.where(condition, x, y)
