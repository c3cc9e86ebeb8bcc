"""Activations and softmax. Their backward ops are written out, which costs the host less than a tape."""

from __future__ import annotations

import math
from typing import Any

import wgpu_tensor as ours

from .._core import widened
from .._tensor import Tensor
from ..nn import functional as F
from .derivatives import gradient, in_float32
from .table import DEVICE_ONLY, implements

where = ours.where

implements("_softmax")(lambda input, dim, to_float: input.softmax(dim, ours.float32 if to_float else None))
implements("_log_softmax")(
    lambda input, dim, to_float: input.log_softmax(dim, ours.float32 if to_float else None)
)


@implements("_safe_softmax")
def _safe_softmax(input: Tensor, dim: int, dtype: ours.dtype | None = None) -> Tensor:
    return where((input == -math.inf).all(dim, True), 0, input.softmax(dim, dtype))


@implements("_softmax_backward_data")
def _softmax_backward(grad: Tensor, out: Tensor, dim: int, dtype: ours.dtype) -> Tensor:
    g, out = widened(grad), widened(out)
    return (out * (g - (g * out).sum(dim, True))).to(dtype)


@implements("_log_softmax_backward_data")
def _log_softmax_backward(grad: Tensor, out: Tensor, dim: int, dtype: ours.dtype) -> Tensor:
    g = widened(grad)
    return (g - widened(out).exp() * g.sum(dim, True)).to(dtype)


@implements("elu")
@in_float32
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if not x.is_floating_point():
        raise NotImplementedError(f"of {x.dtype}")
    return where(x > 0, x, (x * input_scale).expm1() * alpha) * scale


@implements("hardtanh")
def _hardtanh(input: Tensor, low: float = -1, high: float = 1) -> Tensor:
    return input.clamp(low, high) if input.is_floating_point() else F.hardtanh(input, low, high)


implements("log_sigmoid_forward", DEVICE_ONLY)(lambda input: (F.logsigmoid(input), input.new_empty(0)))
implements("_prelu_kernel")(lambda input, weight: where(input > 0, input, input * weight))


@implements("_prelu_kernel_backward")
def _prelu_backward(grad: Tensor, input: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    return where(input > 0, grad, grad * weight), where(input > 0, 0, grad * input)


def _elu_backward(
    g: Tensor, alpha: float, scale: float, input_scale: float, is_result: bool, x: Tensor
) -> Tensor:
    if is_result and alpha < 0:
        raise RuntimeError("The gradient of elu_ is unknown for a negative alpha. Use elu instead.")
    curve = x + alpha * scale if is_result else (x * input_scale).exp() * (alpha * scale)
    return g * where(x <= 0, curve * input_scale, scale)


def _leaky_relu_backward(g: Tensor, x: Tensor, slope: float, is_result: bool) -> Tensor:
    if is_result and slope < 0:
        raise RuntimeError("The gradient of leaky_relu_ is unknown for a negative slope. Use leaky_relu.")
    return where(x > 0, g, g * slope)


def _gelu_backward(g: Tensor, x: Tensor, *, approximate: str = "none") -> Tensor:
    square = x * x
    if approximate == "none":
        return g * ((x * -math.sqrt(0.5)).erfc() * 0.5 + x * (square * -0.5).exp() * math.tau**-0.5)
    rate = math.sqrt(8 / math.pi)
    share = (x * (square * (0.044715 * rate) + rate)).sigmoid()
    return g * share * (1 + x * (1 - share) * (square * (3 * 0.044715 * rate) + rate))


def _silu_backward(g: Tensor, x: Tensor) -> Tensor:
    share = x.sigmoid()
    return g * _conj(share * (1 + x * (1 - share)))


def _mish_backward(g: Tensor, x: Tensor) -> Tensor:
    gate = F.softplus(x).tanh()
    return g * (gate + x * x.sigmoid() * (1 - gate * gate))


def _logit_backward(g: Tensor, x: Tensor, eps: float | None = None) -> Tensor:
    margin, outside = (0, math.nan) if eps is None or eps < 0 else (eps, 0)
    return where((x < margin) | (x > 1 - margin), outside, g / (x * (1 - x)))


def _conj(slope: Tensor) -> Tensor:
    return slope.conj_physical() if slope.dtype.is_complex else slope


_BACKWARD: dict[str, Any] = {
    "elu": _elu_backward,
    "gelu": _gelu_backward,
    "glu": lambda g, x, dim: gradient(F.glu, g, x, dim),
    "hardshrink": lambda g, x, limit: where(x.abs() <= limit, 0, g),
    "hardsigmoid": lambda g, x: where(x.abs() < 3, g / 6, 0),
    "hardswish": lambda g, x: where(x <= -3, 0, where(x < 3, g * (x / 3 + 0.5), g)),
    "hardtanh": lambda g, x, low, high: where((x <= low) | (x >= high), 0, g),
    "leaky_relu": _leaky_relu_backward,
    "log_sigmoid": lambda g, x, buffer: g * (-x).sigmoid(),
    "logit": _logit_backward,
    "mish": _mish_backward,
    "native_dropout": lambda g, kept, scale: g * kept * scale,
    "sigmoid": lambda g, out: g * _conj((1 - out) * out),
    "silu": _silu_backward,
    "softplus": lambda g, x, beta, limit: where(x * beta > limit, g, g * (x * beta).sigmoid()),
    "softshrink": lambda g, x, limit: where(x.abs() <= limit, 0, g),
    "tanh": lambda g, out: g * _conj(1 - out * out),
    "threshold": lambda g, x, limit: where(x <= limit, 0, g),
}
for _name, _function in _BACKWARD.items():
    implements(f"{_name}_backward")(in_float32(_function))
