"""Triangular systems, on which every other solver and most derivatives rest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..._core import apply, chunks
from ..._core.rules import BROADCAST, Rule, Spec
from ..._graph.attributes import Triangle
from ..._graph.layout import contiguous_format
from ..._graph.primitives import (
    Primitive,
    stacked_matrices,
)
from ..products.matrix_products import product_for
from .operands import check_square, system
from .parts import LARGEST_TRIANGLE, column_major, spread

if TYPE_CHECKING:
    from ..._tensor import Tensor

LOWER, UPPER = Triangle(upper=False), Triangle(upper=True)
UNIT_LOWER, UNIT_UPPER = Triangle(upper=False, unit=True), Triangle(upper=True, unit=True)


def _flipped(part: Triangle) -> Triangle:
    return part._replace(upper=not part.upper)


def _triangle_of(part: Triangle, A: Tensor) -> Tensor:
    return A.triu(int(part.unit)) if part.upper else A.tril(-int(part.unit))


def divide(A: Tensor, part: Triangle, B: Tensor, *, adjoint: bool = False) -> Tensor:
    """inv(T) @ B, where T is a part of `A`, or the adjoint of that part."""
    return apply(_SOLVE, A.mH, B, attrs=_flipped(part)) if adjoint else apply(_SOLVE, A, B, attrs=part)


def divide_right(B: Tensor, A: Tensor, part: Triangle, *, adjoint: bool = False) -> Tensor:
    """B @ inv(T), for the same T."""
    return divide(A.mT, _flipped(part), B.mT, adjoint=adjoint).mT


def _solve_in_blocks(A: Tensor, B: Tensor, attrs: Triangle) -> Tensor:
    size = A.shape[-1]
    if size <= LARGEST_TRIANGLE:
        return apply(SUBSTITUTE, A, B, attrs=attrs)
    X = spread(B, A).clone(memory_format=contiguous_format)
    starts = range(0, size, LARGEST_TRIANGLE)
    for start in reversed(starts) if attrs.upper else starts:
        block = slice(start, start + LARGEST_TRIANGLE)
        unsolved = slice(start) if attrs.upper else slice(block.stop, None)
        X[..., block, :] = solved = apply(SUBSTITUTE, A[..., block, block], X[..., block, :], attrs=attrs)
        X[..., unsolved, :] = X[..., unsolved, :] - A[..., unsolved, block] @ solved
    return X


def _gradient_of_right(g: Tensor, x: Tensor, attrs: Triangle, shared: dict[str, Tensor]) -> Tensor:
    if "right" not in shared:
        shared["right"] = divide(x, attrs, g, adjoint=True)
    return shared["right"]


def _gradient_of_matrix(
    g: Tensor, x: Tensor, out: Tensor, attrs: Triangle, spec: Spec, shared: dict[str, Tensor]
) -> Tensor:
    return -_triangle_of(attrs, product_for(spec, _gradient_of_right(g, x, attrs, shared), out.mH))


def _tangent(operands: Sequence[Tensor], tangents: Sequence[Any], out: Tensor, part: Triangle) -> Tensor:
    by_matrix, change = tangents
    if by_matrix is not None:
        change = (0 if change is None else change) - _triangle_of(part, by_matrix) @ out
    return divide(operands[0], part, change)


# (A, B), giving X with A @ X = B, for a small A. attrs: a `Triangle`.
SUBSTITUTE = Primitive("substitute", stacked_matrices, in_chunks=chunks.WHOLE_MATRICES)
# (A, B); attrs: a `Triangle`
_SOLVE = Primitive(
    "linalg_solve_triangular",
    composite=_solve_in_blocks,
    vjp=[Rule(_gradient_of_matrix), Rule(_gradient_of_right)],
    jvp=_tangent,
    batch=BROADCAST,
)


@export("torch.linalg", out=True, autocast=False)
def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """The X with `A @ X = B`, or `X @ A = B`. Only one triangle of `A` is read, and it is not checked."""
    check_square("linalg.solve_triangular", A)
    A, B = system("linalg.solve_triangular", A, B, left)
    part = Triangle(bool(upper), bool(unitriangular))
    return column_major(divide(A, part, B) if left else divide_right(B, A, part))
