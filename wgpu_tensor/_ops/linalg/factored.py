"""Solves with a matrix that has been factored, and differentiates by the matrix, not through its factors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._core import apply
from ..._core.rules import BROADCAST, Rule, Spec
from ..._graph.primitives import (
    Primitive,
)
from ..products.matrix_products import product_for

if TYPE_CHECKING:
    from ..._tensor import Tensor


class Method(NamedTuple):
    substitute: Callable[[Tensor, Tensor, bool], Tensor]  # of the factors, B and `adjoint`
    adjoint: bool = False  # whether to solve with A.mH


def solve_factored(A: Tensor, factors: Tensor, B: Tensor, method: Method) -> Tensor:
    """The detached factors give the value, and every derivative reuses them. `A` is never read."""
    return apply(_SOLVE, A, factors, B, attrs=method)


def _gradient_of_right(g: Tensor, x: Tensor, y: Tensor, attrs: Method, shared: dict[str, Tensor]) -> Tensor:
    if "right" not in shared:
        shared["right"] = solve_factored(x, y, g, attrs._replace(adjoint=not attrs.adjoint))
    return shared["right"]


def _gradient_of_matrix(
    g: Tensor, x: Tensor, y: Tensor, out: Tensor, attrs: Method, spec: Spec, shared: dict[str, Tensor]
) -> Tensor:
    gradient = product_for(spec, -_gradient_of_right(g, x, y, attrs, shared), out.mH)
    return gradient.mH if attrs.adjoint else gradient


def _tangent(operands: Sequence[Tensor], tangents: Sequence[Any], out: Tensor, method: Method) -> Tensor:
    by_matrix, _, change = tangents
    if by_matrix is not None:
        change = (0 if change is None else change) - (by_matrix.mH if method.adjoint else by_matrix) @ out
    return solve_factored(operands[0], operands[1], change, method)


_SOLVE = Primitive(
    "linalg_solve_ex",
    composite=lambda A, factors, B, attrs: attrs.substitute(factors, B, attrs.adjoint),
    vjp=[Rule(_gradient_of_matrix), None, Rule(_gradient_of_right)],
    jvp=_tangent,
    batch=BROADCAST,
)
