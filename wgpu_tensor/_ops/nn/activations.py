"""The activations that `torch` and the layers share."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..._api.export import export
from ..._core import cast, widened
from ..._graph import dtypes
from ..base.promotion import invalid_dtype, unsupported
from ..elementwise.comparison import where
from ..elementwise.declare import REALS, binary, pointwise

if TYPE_CHECKING:
    from ..._tensor import Tensor

_rectified = binary(
    pointwise("maximum", np.maximum, lambda g, out: where(out <= 0, 0, g), label="relu"), REALS
)


@export("torch", "torch.nn.functional")
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Elementwise: max(input, 0)."""
    if input.dtype is dtypes.bool_:
        raise invalid_dtype("relu", input.dtype)
    result = _rectified(input, 0)
    return input.copy_(result) if inplace else result


def floating(name: str, input: Tensor) -> Tensor:
    if not input.dtype.is_floating_point:
        raise unsupported(name, input.dtype)
    return widened(input)


@export("torch.nn.functional")
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Elementwise: input * sigmoid(input)."""
    x = input if input.dtype.is_complex else floating("silu", input)
    result = cast(x * x.sigmoid(), input.dtype)
    return input.copy_(result) if inplace else result


@export("torch.nn.functional")
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Elementwise: input * P(N(0, 1) < input), exactly or by the "tanh" approximation."""
    x = floating("gelu", input)
    if approximate == "none":
        share = (x * -math.sqrt(0.5)).erfc() * 0.5
    elif approximate == "tanh":
        share = (x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi)).sigmoid()  # (1 + tanh(u)) / 2
    else:
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return cast(x * share, input.dtype)
