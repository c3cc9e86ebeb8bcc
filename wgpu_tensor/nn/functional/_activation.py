"""Nonlinearities.

A branch that `where` discards still runs, so each one is fed a harmless value where it is not wanted.
Otherwise its overflow would reach the gradient as zero times infinity.
"""

from __future__ import annotations

import warnings

from ..._api.export import export
from ..._core import narrowed
from ..._graph.dtypes import dtype as DType
from ..._ops.base.conversion import laid_out_after
from ..._ops.nn import activations
from ..._ops.nn import rows as row_ops
from ..._ops.random.generator import rand
from ..._tensor import Tensor
from ._shared import delivered, floating, per_channel, rounded_once

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


def _replaced(input: Tensor, mask: Tensor, value: float) -> Tensor:
    """`masked_fill`, but in the stride order of `input` and not row-major."""
    return laid_out_after(input.masked_fill(mask, value), input)


@export("torch", "torch.nn.functional")
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`x` above `threshold`, and `value` elsewhere."""
    return delivered(_replaced(input, input <= threshold, value), input, inplace)


@export("torch.nn.functional")
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Clamps to [min_val, max_val]. The slope at either bound is 0."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val ({min_val}) is greater than max_val ({max_val})")
    clamped = _replaced(_replaced(input, input <= min_val, min_val), input >= max_val, max_val)
    return delivered(clamped, input, inplace)


@export("torch.nn.functional")
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Clamps to [0, 6]."""
    return hardtanh(input, 0, 6, inplace)


def _leaky(x: Tensor, slope: Tensor | float) -> Tensor:
    return x.where(x > 0, x * slope)


@export("torch.nn.functional")
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` above 0, and `negative_slope * x` elsewhere."""
    return delivered(_leaky(floating("leaky_relu", input), negative_slope), input, inplace)


@export("torch", "torch.nn.functional")
@rounded_once
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """Leaky ReLU with a learned slope: one in all, or one for each channel."""
    input, weight = narrowed(input, weight)
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(
            f"prelu: a weight of shape {tuple(weight.shape)} does not suit {channels} channels"
        )
    return _leaky(input, per_channel(weight, input) if input.ndim else weight.reshape(()))


@export("torch", "torch.nn.functional")
def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """Leaky ReLU with slopes drawn from [lower, upper] in training, and their mean otherwise."""
    if lower > upper:
        raise RuntimeError(f"rrelu: lower ({lower}) is greater than upper ({upper})")
    x = floating("rrelu", input)
    share = rand(x.shape, device=x.device) if training else 0.5
    result = _leaky(x, lower + (upper - lower) * share).contiguous()  # row-major, as PyTorch's is
    return delivered(result, input, inplace)


def _exponential(x: Tensor, alpha: float, rate: float = 1.0) -> Tensor:
    positive = x > 0
    exponent = rate * x.masked_fill(positive, 0)
    # At 0 the curve's tangent stands in, for PyTorch's second derivative of 0.
    return x.where(positive, alpha * exponent.where(x == 0, exponent.expm1()))


@export("torch.nn.functional")
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` above 0, and `alpha * (exp(x) - 1)` elsewhere."""
    return delivered(_exponential(floating("elu", input), alpha), input, inplace)


@export("torch", "torch.nn.functional")
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` above 0, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise RuntimeError("celu: alpha cannot be 0")
    return delivered(_exponential(floating("celu", input), alpha, 1 / alpha), input, inplace)


@export("torch", "torch.nn.functional")
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """ELU with the constants that keep a mean of 0 and a variance of 1."""
    return delivered(SELU_SCALE * _exponential(floating("selu", input), SELU_ALPHA), input, inplace)


@export("torch.nn.functional")
def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    x = floating("logsigmoid", input)
    negative = x < 0  # `abs` and `clamp` would each put a kink in the derivatives at 0
    return (x.masked_fill(~negative, 0) - x.where(negative, -x).exp().log1p()).to(input.dtype)


@export("torch.nn.functional")
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` once `beta * x` passes `threshold`."""
    x = floating("softplus", input)
    scaled = x * beta
    return x.where(scaled > threshold, logsigmoid(-scaled) / -beta).to(input.dtype)


@export("torch.nn.functional")
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    x = floating("mish", input)
    return delivered(x * softplus(x).tanh(), input, inplace)


@export("torch.nn.functional")
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`relu6(x + 3) / 6`."""
    return delivered(relu6(floating("hardsigmoid", input) + 3) / 6, input, inplace)


@export("torch.nn.functional")
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    x = floating("hardswish", input)
    return delivered(x * hardsigmoid(x), input, inplace)


@export("torch", "torch.nn.functional")
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 within `lambd` of 0, and `x` elsewhere."""
    return _replaced(input, input.abs() <= lambd, 0)


@export("torch.nn.functional")
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Moves `x` towards 0 by `lambd`, and stops there."""
    if lambd < 0:
        raise RuntimeError(f"softshrink: lambd cannot be negative, got {lambd}")
    x = floating("softshrink", input)
    return _replaced(x - lambd * x.detach().sign(), x.abs() <= lambd, 0).to(input.dtype)


@export("torch.nn.functional")
@rounded_once
def tanhshrink(input: Tensor) -> Tensor:
    """`x - tanh(x)`."""
    return input - input.tanh()


@export("torch.nn.functional")
@rounded_once
def softsign(input: Tensor) -> Tensor:
    """`x / (1 + |x|)`."""
    return input / (1 + input.abs())


@export("torch.nn.functional")
def tanh(input: Tensor) -> Tensor:
    """`(exp(x) - exp(-x)) / (exp(x) + exp(-x))`, between -1 and 1."""
    return input.tanh()


@export("torch.nn.functional")
def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`, between 0 and 1."""
    return input.sigmoid()


@export("torch.nn.functional")
@rounded_once
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    if input.ndim == 0 or input.size(dim) % 2:
        raise RuntimeError(f"glu: dim {dim} of shape {tuple(input.shape)} does not split in two")
    values, gates = input.chunk(2, dim)
    return values * gates.sigmoid()


def _softmax_dim(input: Tensor, dim: int | None) -> int:
    if dim is not None:
        return dim
    warnings.warn("Pass dim to softmax and its relatives: guessing it is deprecated.", stacklevel=3)
    return 0 if input.ndim in (0, 1, 3) else 1


@export("torch.nn.functional")
def softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """`exp(x) / sum(exp(x))` along `dim`."""
    return row_ops.softmax(input, _softmax_dim(input, dim), dtype=dtype)


@export("torch.nn.functional")
def log_softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """`log(softmax(x))`, without underflow."""
    return row_ops.log_softmax(input, _softmax_dim(input, dim), dtype=dtype)


@export("torch.nn.functional")
def softmin(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """`softmax(-x)`."""
    return row_ops.softmax(-input, _softmax_dim(input, dim), dtype=dtype)


@export("torch.nn.functional")
def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, *, dim: int = -1) -> Tensor:
    """A differentiable draw of a class. With `hard` it is one-hot, and keeps the soft draw's gradient."""
    x = floating("gumbel_softmax", logits)
    noise = -(-rand(x.shape, device=x.device).clamp(min=1e-20).log()).log()
    soft = ((x + noise) / tau).softmax(dim)
    if hard:
        soft = soft.new_zeros(soft.shape).scatter(dim, soft.argmax(dim, keepdim=True), 1.0) + (
            soft - soft.detach()
        )
    return soft.to(logits.dtype)


@export("torch", "torch.nn.functional")
def relu_(input: Tensor) -> Tensor:
    """`relu` in place: sets the negative elements to 0."""
    return activations.relu(input, inplace=True)


@export("torch", "torch.nn.functional")
def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """`threshold` in place: sets the elements up to `threshold` to `value`."""
    return input.masked_fill_(input <= threshold, value)


@export("torch.nn.functional")
def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`hardtanh` in place: clamps to [min_val, max_val]."""
    return hardtanh(input, min_val, max_val, inplace=True)


@export("torch.nn.functional")
def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`leaky_relu` in place: multiplies the negative elements by `negative_slope`."""
    return leaky_relu(input, negative_slope, inplace=True)


@export("torch.nn.functional")
def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`elu` in place: a negative `x` becomes `alpha * (exp(x) - 1)`."""
    return elu(input, alpha, inplace=True)


@export("torch", "torch.nn.functional")
def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`celu` in place: a negative `x` becomes `alpha * (exp(x / alpha) - 1)`."""
    return celu(input, alpha, inplace=True)


@export("torch", "torch.nn.functional")
def selu_(input: Tensor) -> Tensor:
    """`selu` in place."""
    return selu(input, inplace=True)


@export("torch", "torch.nn.functional")
def rrelu_(input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Tensor:
    """`rrelu` in place: multiplies the negative elements by slopes in [lower, upper]."""
    return rrelu(input, lower, upper, training, inplace=True)
