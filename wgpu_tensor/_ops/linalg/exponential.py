"""Powers of matrices, and their exponential, by scaling and squaring a Taylor polynomial."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..._api.export import export
from ..._core import cast, widened
from ..._graph import dtypes
from ..._graph.layout import contiguous_format
from ..elementwise.checks import provided
from .operands import check_square
from .parts import identity_like, read_batch, tied_to
from .solving import inv

if TYPE_CHECKING:
    from ..._tensor import Tensor

# A GPU squares every matrix this often and discards what it did not need, to avoid reading the norm back.
_GPU_SQUARINGS = 32
# Up to a norm of 1, the first term that is left out lies below rounding.
_TERMS = {dtypes.float32: 12, dtypes.float64: 20}
_GROUP = 4


def _taylor(A: Tensor) -> Tensor:
    """Horner's rule in a power of `A`, with short polynomials as coefficients (Paterson and Stockmeyer)."""
    powers = [identity_like(A), A]
    while len(powers) <= _GROUP:
        powers.append(powers[-1] @ A)

    def group(start: int) -> Tensor:
        total = powers[_GROUP - 1] / float(math.factorial(start + _GROUP - 1))
        for power in reversed(range(_GROUP - 1)):
            total = total + powers[power] / float(math.factorial(start + power))
        return total

    *starts, last = range(0, _TERMS[A.dtype.to_real()], _GROUP)
    result = group(last)
    for start in reversed(starts):
        result = result @ powers[_GROUP] + group(start)
    return result


@export("torch", "torch.linalg", out=True, autocast=False)
def matrix_exp(input: Tensor) -> Tensor:
    """The sum of `matrix_power(input, k) / k!` over all k. On a GPU, the 1-norm may be at most 2 ** 32."""
    A = widened(input)
    check_square("linalg.matrix_exp", A)
    if A.shape[-1] <= 1:
        return input.exp()
    norm = A.detach().abs().sum(-2, keepdim=True).amax(-1, keepdim=True)
    is_finite = norm.isfinite()
    halvings = norm.log2().ceil().clamp(min=0).where(is_finite, 0)
    if A._executor.is_lazy:
        halvings = provided(halvings <= _GPU_SQUARINGS, halvings, "linalg.matrix_exp: the norm is too large")
    result = _taylor(A * (-halvings).exp2())
    for squaring in range(
        _GPU_SQUARINGS if A._executor.is_lazy else int(read_batch(halvings).max(initial=0))
    ):
        result = (result @ result).where(halvings > squaring, result)
    return cast(result.where(is_finite, math.nan), input.dtype)


@export("torch", "torch.linalg", out=True)
def matrix_power(input: Tensor, n: int) -> Tensor:
    """The product of `n` copies of each square matrix, or for n < 0 of its `linalg.inv`."""
    if input.ndim < 2 or input.shape[-1] != input.shape[-2]:
        raise RuntimeError(f"matrix_power takes square matrices, but got shape {tuple(input.shape)}")
    if n < 0:
        input, n = inv(input), -n
    if not n:
        return tied_to(identity_like(input), input).contiguous()
    if n == 1:
        return input.clone(memory_format=contiguous_format)
    result = input
    for digit in f"{n:b}"[1:]:
        result = result @ result @ input if digit == "1" else result @ result
    return result
