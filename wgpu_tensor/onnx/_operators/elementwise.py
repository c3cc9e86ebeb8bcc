"""Functions of one tensor that PyTorch has too."""

from __future__ import annotations

from collections.abc import Callable

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._registry import operator

_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor IsNaN Log Log1p Neg
Reciprocal Relu Round Sigmoid Sin Sinh Sqrt Tan Tanh"""


def _unary(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def unary(x: Tensor) -> Tensor:
        return function(x)

    return unary


for _name in _SAME_NAME.split():
    operator(_name)(_unary(getattr(torch, _name.lower())))


@operator("Erf")
def erf(x: Tensor) -> Tensor:
    return x.erf().to(x.dtype)


@operator("Sign")
def sign(x: Tensor) -> Tensor:
    return x.where(x.isnan(), x.sign())
