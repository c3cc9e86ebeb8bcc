"""The classical orthogonal polynomials. Their shaders are in `shaders/lib/orthogonal.wgsl`.

The degree is the whole part of `n`, and a negative one gives zero. As in PyTorch, they have no derivatives.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import apply, is_tensor
from .._graph.primitives import Cost
from .checks import provided
from .declare import named, pointwise
from .promotion import Operand, all_tensors, cast, unsupported
from .signatures import Polynomial

if TYPE_CHECKING:
    from .._tensor import Tensor

# A recurrence takes one turn of a loop for each degree, and some drivers cut long loops short.
_HIGHEST_DEGREE = 8000


def _numpy_chebyshev(x: Any, n: Any, weight: Any) -> Any:
    x, degree = np.float64(x), np.nan_to_num(n).clip(0, 2.0**31).astype(np.int64)
    square, first, second = (x - 1) * (x + 1), x, np.ones_like(x)
    for place in reversed(range(int(degree.max()).bit_length())):
        first, second = first * first + square * second * second, 2 * first * second
        ahead = degree >> place
        first, second = (
            np.where(ahead == 1, x, np.where(ahead & 1, x * first + square * second, first)),
            np.where(ahead == 1, 1, np.where(ahead & 1, first + x * second, second)),
        )
    total = np.where(weight == 0, first, first + weight * second)
    return np.where(n > -1, np.where(n < 1, 1, total), 0)


def _function(name: str, forward: Callable[..., Tensor], formula: str, loops: bool) -> Polynomial:
    complaint = f"{name}: the degree can be at most {_HIGHEST_DEGREE}"

    def function(x: Operand, n: Any) -> Tensor:
        of, (points, degree) = all_tensors(x, n, to_float=True)
        if of.is_complex:
            raise unsupported(name, of)
        if loops and not is_tensor(n) and n > _HIGHEST_DEGREE:
            raise RuntimeError(complaint)
        value = cast(forward(points.detach(), degree.detach()), of)
        return provided(~(degree > _HIGHEST_DEGREE), value, complaint) if loops and is_tensor(n) else value

    return named(function, name, formula)


_CHEBYSHEV = pointwise("chebyshev", _numpy_chebyshev, cost=Cost.HEAVY)


def _chebyshev(kind: str, weight: Callable[[Any], Any]) -> tuple[Polynomial, Polynomial]:
    """T(n) + weight(x) * U(n - 1), on [-1, 1] and shifted to [0, 1]."""

    def plain(x: Tensor, n: Tensor) -> Tensor:
        return apply(_CHEBYSHEV, x, n, weight(x))

    name, formula = f"chebyshev_polynomial_{kind}", f"Chebyshev's polynomial {kind.upper()} of degree n"
    return (
        _function(name, plain, formula, loops=False),
        _function(f"shifted_{name}", lambda x, n: plain(2 * x - 1, n), f"{formula}, at 2x - 1", loops=False),
    )


def _recurrence(family: str, kind: str, step: Callable[..., Any]) -> Polynomial:
    """`step(x, k, last, before)` gives degree k + 1 from degrees k and k - 1."""

    def numpy(x: Any, n: Any) -> Any:
        x, degree = np.float64(x), np.trunc(n)
        before, last, value = 0.0, 1.0, np.where(degree == 0, 1.0, 0.0)
        for k in range(int(np.nan_to_num(degree).clip(0, _HIGHEST_DEGREE).max())):
            before, last = last, step(x, k, last, before)
            value = np.where(degree == k + 1, last, value)
        return value

    primitive = pointwise(f"{family}_{kind}", numpy, cost=Cost.LOOPING)
    formula = f"{family.title()}'s polynomial {kind.title()} of degree n, up to {_HIGHEST_DEGREE}"
    return _function(f"{family}_polynomial_{kind}", lambda x, n: apply(primitive, x, n), formula, loops=True)


chebyshev_polynomial_t, shifted_chebyshev_polynomial_t = _chebyshev("t", lambda x: 0.0)
chebyshev_polynomial_u, shifted_chebyshev_polynomial_u = _chebyshev("u", lambda x: x)
chebyshev_polynomial_v, shifted_chebyshev_polynomial_v = _chebyshev("v", lambda x: x - 1)
chebyshev_polynomial_w, shifted_chebyshev_polynomial_w = _chebyshev("w", lambda x: x + 1)
hermite_polynomial_h = _recurrence("hermite", "h", lambda x, k, last, before: 2 * (x * last - k * before))
hermite_polynomial_he = _recurrence("hermite", "he", lambda x, k, last, before: x * last - k * before)
laguerre_polynomial_l = _recurrence(
    "laguerre", "l", lambda x, k, last, before: ((2 * k + 1 - x) * last - k * before) / (k + 1)
)
legendre_polynomial_p = _recurrence(
    "legendre", "p", lambda x, k, last, before: ((2 * k + 1) * x * last - k * before) / (k + 1)
)
