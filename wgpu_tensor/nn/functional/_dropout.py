"""Dropout of elements or of whole channels. Outside training each function returns its input."""

from __future__ import annotations

from ..._api.export import export
from ..._ops.base.promotion import invalid_dtype
from ..._ops.random.generator import rand
from ..._tensor import Tensor
from ._activation import SELU_ALPHA, SELU_SCALE
from ._shared import check_rank, delivered, floating


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"A dropout probability must be between 0 and 1, not {p}")


def _drop(
    input: Tensor, p: float, training: bool, inplace: bool, free_dims: int, alpha: bool = False
) -> Tensor:
    """Draws once for each position in the first `free_dims` dims."""
    check_probability(p)
    if not training or p == 0:
        return input
    if not (input.dtype.is_floating_point or input.dtype.is_complex):
        raise invalid_dtype("dropout", input.dtype)
    x = floating("dropout", input)
    if p == 1:
        return delivered(x * 0, input, inplace)
    shape = tuple(size if dim < free_dims else 1 for dim, size in enumerate(x.shape))
    dropped = rand(shape, device=x.device) < p
    if not alpha:
        return delivered(x * ~dropped * (1 / (1 - p)), input, inplace)
    floor = -SELU_ALPHA * SELU_SCALE
    std = ((1 - p) * (1 + p * floor * floor)) ** 0.5
    return delivered((x.masked_fill(dropped, floor) - p * floor) / std, input, inplace)


@export("torch.nn.functional")
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each element with probability `p`, and divides the rest by `1 - p`."""
    return _drop(input, p, training, inplace, input.ndim)


@export("torch.nn.functional")
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Drops whole channels of a ([N,] C, L) input."""
    check_rank("dropout1d", input, 2, 3)
    return _drop(input, p, training, inplace, input.ndim - 1)


@export("torch.nn.functional")
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Drops whole channels of an (N, C, H, W) input. As in PyTorch, a 3D input counts as (N, C, L)."""
    return _drop(input, p, training, inplace, 2)


@export("torch.nn.functional")
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Drops whole channels of a ([N,] C, D, H, W) input."""
    return _drop(input, p, training, inplace, 2 if input.ndim == 5 else 1)


@export("torch.nn.functional")
def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""
    return _drop(input, p, training, inplace, input.ndim, alpha=True)


@export("torch.nn.functional")
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels."""
    return _drop(input, p, training, inplace, 2, alpha=True)
