"""Eigendecompositions. NumPy computes them on the host, and their derivatives run on the device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._api.export import export
from ..._core import apply, cast
from ..._core.autograd.tape import is_tracked
from ..._core.rules import BROADCAST, Rule, Spec
from ..._graph.host import Array
from ..._graph.layout import contiguous_format
from ..._graph.primitives import (
    Primitive,
)
from ..shape.join import cat
from .host import through_numpy
from .lu import packed_factors
from .operands import check_square
from .parts import column_major, diagonal_row, quotient, with_diagonal
from .phases import check_phases
from .solving import solve_with

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export("torch.return_types")
class Eigenpairs(NamedTuple):
    """The result of `linalg.eig` and `linalg.eigh`."""

    eigenvalues: Tensor
    eigenvectors: Tensor


def _stacked(decompose: Callable[[Array], tuple[Array, Array]]) -> Callable[[Array], Array]:
    def stack(matrices: Array) -> Array:
        values, vectors = decompose(matrices)
        return np.concatenate([values[..., None, :], vectors], -2)

    return stack


def _unstacked(stacked: Tensor) -> tuple[Tensor, Tensor]:
    return stacked[..., :1, :], stacked[..., 1:, :]


def _over_gaps(A: Tensor, values: Tensor) -> Tensor:
    """A[i, j] / (values[j] - values[i]), and zero on the diagonal."""
    return quotient(with_diagonal(A, A.new_zeros(())), values - values.mT)


def _lower_triangle(A: Tensor, upper: bool) -> Tensor:
    return (A.mH if upper else A).tril()


def _hermitian_gradient(g: Tensor, out: Tensor) -> Tensor:
    (values, V), (of_values, of_V) = _unstacked(out), _unstacked(g)
    overlap = V.mH @ of_V
    check_phases("linalg.eigh", overlap)
    return V @ with_diagonal(_over_gaps((overlap - overlap.mH) / 2, values.real), of_values.real) @ V.mH


def _hermitian_tangent(
    operands: Sequence[Tensor], tangents: Sequence[Tensor], out: Tensor, attrs: bool
) -> Tensor:
    values, V = _unstacked(out)
    inner = V.mH @ tangents[0] @ V
    return cat([cast(diagonal_row(inner).real, V.dtype), V @ _over_gaps(inner, values.real)], -2)


def _gradient(g: Tensor, out: Tensor, spec: Spec) -> Tensor:
    (values, V), (of_values, of_V) = _unstacked(out), _unstacked(g)
    overlap = V.mH @ of_V
    check_phases("linalg.eig", overlap)
    overlap = overlap - V.mH @ V * diagonal_row(overlap).real  # each vector keeps its length
    inner = with_diagonal(_over_gaps(overlap, values.conj()), of_values)
    gradient = solve_with(V, packed_factors(V.detach()), inner @ V.mH, adjoint=True)
    return gradient if spec.dtype.is_complex else gradient.real


def _tangent(operands: Sequence[Tensor], tangents: Sequence[Tensor], out: Tensor, attrs: None) -> Tensor:
    values, V = _unstacked(out)
    inner = solve_with(V, packed_factors(V.detach()), cast(tangents[0], V.dtype) @ V)
    by_V = V @ _over_gaps(inner, values)
    return cat([diagonal_row(inner), by_V - V * (V.conj() * by_V).real.sum(-2, keepdim=True)], -2)


# attrs: whether the upper triangle is the one that is read
_EIGH = Primitive(
    "linalg_eigh",
    composite=lambda A, attrs: through_numpy(
        "linalg.eigh", _stacked(np.linalg.eigh), _lower_triangle(A, attrs), A.dtype
    ),
    vjp=[Rule(_hermitian_gradient)],
    jvp=_hermitian_tangent,
    batch=BROADCAST,
)

# Both give a row of eigenvalues on top of the eigenvectors.
_EIG = Primitive(
    "linalg_eig",
    composite=lambda A, attrs: through_numpy("linalg.eig", _stacked(np.linalg.eig), A, A.dtype.to_complex()),
    vjp=[Rule(_gradient)],
    jvp=_tangent,
    batch=BROADCAST,
)


def _reads_upper(name: str, UPLO: str) -> bool:
    if UPLO not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{name}: UPLO must be 'L' or 'U', not {UPLO!r}")
    return UPLO in "Uu"


def _pairs(values: Tensor, vectors: Tensor) -> Eigenpairs:
    return Eigenpairs(values.squeeze(-2).clone(memory_format=contiguous_format), column_major(vectors))


@export("torch.linalg", out=True, autocast=False)
def eigh(input: Tensor, UPLO: str = "L") -> Eigenpairs:
    """The rising eigenvalues and orthonormal eigenvectors of a Hermitian matrix, from one of its triangles.

    Runs on the host, through NumPy. The vectors' signs or phases may differ from PyTorch's.
    """
    check_square("linalg.eigh", input)
    values, vectors = _unstacked(apply(_EIGH, input, attrs=_reads_upper("linalg.eigh", UPLO)))
    return _pairs(values.real, vectors)


@export("torch.linalg", out=True, autocast=False)
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The rising eigenvalues of a Hermitian matrix. Runs on the host, through NumPy."""
    check_square("linalg.eigvalsh", input)
    if is_tracked(input):
        return eigh(input, UPLO).eigenvalues
    triangle = _lower_triangle(input, _reads_upper("linalg.eigvalsh", UPLO))
    return through_numpy("linalg.eigvalsh", np.linalg.eigvalsh, triangle, input.dtype.to_real())


@export("torch.linalg", out=True, autocast=False)
def eig(input: Tensor) -> Eigenpairs:
    """The complex eigenvalues, in no promised order, and eigenvectors of length 1 as columns.

    Runs on the host, through NumPy. The vectors' phases may differ from PyTorch's.
    """
    check_square("linalg.eig", input)
    return _pairs(*_unstacked(apply(_EIG, input)))


@export("torch.linalg", out=True, autocast=False)
def eigvals(input: Tensor) -> Tensor:
    """The complex eigenvalues, in no promised order. Runs on the host, through NumPy."""
    check_square("linalg.eigvals", input)
    if is_tracked(input):
        return eig(input).eigenvalues
    return through_numpy("linalg.eigvals", np.linalg.eigvals, input, input.dtype.to_complex())
