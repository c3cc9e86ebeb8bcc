"""The products that ONNX Runtime's optimizer has merged with the activation after them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, Unpack

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._registry import Operand, operator
from . import activations
from .convolution import Convolution, conv
from .products import gemm

# Each with the names of its coefficients, in the order in which a list gives them.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    **activations.BY_NAME,
    "": (lambda x: x, ()),
    "Clip": (torch.clamp, ("min", "max")),
    "HardSwish": (activations.hard_swish, ()),
    "Selu": (activations.selu, ("alpha", "gamma")),
    "Silu": (activations.swish, ()),
}
_Name = Literal[activations.Name, "", "Clip", "HardSwish", "Selu", "Silu"]


@operator("com.microsoft.FusedConv")
def fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: _Name = "",
    activation_params: list[float] | None = None,
    **attributes: Unpack[Convolution],
) -> Tensor:
    function, takes = _ACTIVATIONS[activation]
    given = activation_params or []
    if takes and len(given) != len(takes):
        raise ValueError(f"{activation} takes {len(takes)} activation_params, but has {given}")
    result = conv(x, weight, bias, **attributes)
    total = result if residual is None else result + residual
    return function(total, **dict(zip(takes, given, strict=False)))


@operator("com.microsoft.FusedGemm")
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Operand | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    activation: Literal[activations.Name, "", "Selu"] = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
) -> Tensor:
    function, takes = _ACTIVATIONS[activation]
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    product = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return function(product, **{name: given[name] for name in takes if given[name] is not None})
