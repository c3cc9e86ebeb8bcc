"""Activation functions, and softmax."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor
from wgpu_tensor.nn import functional as F

from ..._core import widened
from .._registry import operator
from .shapes import flatten

Approximation = Literal["none", "tanh"]


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return F.leaky_relu(x, alpha)


@operator("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return torch.where(x < 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x.where(x > alpha, 0)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(x, alpha)


@operator("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.celu(x, alpha)


@operator("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Tensor:
    return (F.elu(widened(x), alpha) * gamma).to(x.dtype)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (widened(x) * alpha + beta).clamp(0, 1).to(x.dtype)


@operator("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return F.hardswish(x)


@operator("Mish")
def mish(x: Tensor) -> Tensor:
    return F.mish(x)


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    return F.softplus(x)


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return F.softsign(x)


@operator("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return torch.where(x < -lambd, x + bias, torch.where(x > lambd, x - bias, 0)).to(x.dtype)


@operator("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return (x * (widened(x) * alpha).sigmoid()).to(x.dtype)


@operator("com.microsoft.QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return swish(x, alpha=alpha)


@operator("Gelu", "com.microsoft.Gelu")
def gelu(x: Tensor, *, approximate: Approximation = "none") -> Tensor:
    return F.gelu(x, approximate)


@operator("com.microsoft.BiasGelu")
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(x + bias)


@operator("com.microsoft.FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.gelu(x if bias is None else x + bias, "tanh")


@operator("GeGLU")
def geglu(gate: Tensor, value: Tensor, *, approximate: Approximation = "none") -> Tensor:
    return (F.gelu(widened(gate), approximate) * value).to(gate.dtype)


@operator("SwiGLU")
def swiglu(gate: Tensor, value: Tensor, *, alpha: float = 1.0) -> Tensor:
    return (swish(widened(gate), alpha=alpha) * value).to(gate.dtype)


def _affine(x: Tensor, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


def _scaled_tanh(x: Tensor, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return alpha * (beta * x).tanh()


# Those that other operators name in an attribute, each with the coefficients that it takes.
BY_NAME: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    "Relu": (torch.relu, ()),
    "Tanh": (torch.tanh, ()),
    "Sigmoid": (torch.sigmoid, ()),
    "Softsign": (softsign, ()),
    "Softplus": (softplus, ()),
    "Elu": (elu, ("alpha",)),
    "LeakyRelu": (leaky_relu, ("alpha",)),
    "ThresholdedRelu": (thresholded_relu, ("alpha",)),
    "Affine": (_affine, ("alpha", "beta")),
    "ScaledTanh": (_scaled_tanh, ("alpha", "beta")),
    "HardSigmoid": (hard_sigmoid, ("alpha", "beta")),
}
Name = Literal[
    "Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", "Elu", "LeakyRelu", "ThresholdedRelu", "Affine",
    "ScaledTanh", "HardSigmoid",
]  # fmt: skip


def log_softmax(x: Tensor, axis: int) -> Tensor:
    """The maximum's 1 is not in the sum, so a probability near 1 has a logarithm right in every digit."""
    if not x.numel():
        return x
    shifted = widened(x) - x.detach().amax(axis, keepdim=True)
    is_peak = shifted == 0
    others = torch.where(is_peak, shifted, shifted.exp()).sum(axis, keepdim=True)  # 0, with exp's slope there
    ties = is_peak.sum(axis, keepdim=True, dtype=torch.int32) - 1
    return (shifted - (others + ties).log1p()).to(x.dtype)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    if not x.numel():
        return x
    return x.new_zeros(x.shape).scatter(axis, x.argmax(axis, keepdim=True), 1)


def _declare_along_axis(name: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @operator(name)
    def over_all_from_axis(x: Tensor, *, axis: int = 1) -> Tensor:
        return function(flatten(x, axis=axis), 1).reshape(x.shape)

    @operator(name, since=13)
    def along_axis(x: Tensor, *, axis: int = -1) -> Tensor:
        return function(x, axis)


_declare_along_axis("Softmax", torch.softmax)
_declare_along_axis("LogSoftmax", log_softmax)
_declare_along_axis("Hardmax", _hardmax)
