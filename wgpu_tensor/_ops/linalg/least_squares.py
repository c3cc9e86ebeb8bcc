"""Pseudoinverses, ranks and least squares. All rest on singular values, and so go through the host."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ..._api.export import export
from ..._core import apply, is_tensor
from ..._core.rules import BROADCAST, Rule
from ..._graph import dtypes
from ..._graph.primitives import (
    Primitive,
)
from .eigenvalues import eigh, eigvalsh
from .failures import first_of, raise_failures
from .operands import check_matrices, holds_vectors, system
from .parts import column_major
from .pivoted_qr import LEADING_BASIS
from .singular_values import svd, svdvals

if TYPE_CHECKING:
    from ..._tensor import Tensor

Tolerance: TypeAlias = "float | Tensor | None"

_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


@export("torch.return_types")
class Fit(NamedTuple):
    """The result of `linalg.lstsq`."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


# Both rules transpose a wide matrix, so that no intermediate is a square matrix of the longer side.


def _gradient(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    if x.shape[-2] < x.shape[-1]:
        return _gradient(g.mH, x.mH, out.mH).mH
    left, right = g.mH @ (out @ out.mH), out.mH @ (out @ g.mH)
    return left - x @ (out @ left) + right - right @ (out @ x) - out.mH @ (g @ out.mH)


def _tangent(A: Tensor, P: Tensor, change: Tensor) -> Tensor:
    if A.shape[-2] < A.shape[-1]:
        return _tangent(A.mH, P.mH, change.mH).mH
    left, right = change.mH @ P.mH @ P, P @ P.mH @ change.mH
    return left - P @ A @ left + right - right @ A @ P - P @ change @ P


# (A, its pseudoinverse), giving the latter. Unlike the derivative of the vectors that it was made from, its
# own is finite where singular values repeat or vanish.
_PINV = Primitive(
    "linalg_pinv",
    composite=lambda A, inverse, attrs: inverse.clone(),
    vjp=[Rule(_gradient), None],
    jvp=lambda operands, tangents, out, attrs: _tangent(operands[0], out, tangents[0]),
    batch=BROADCAST,
)


def _above_tolerance(name: str, A: Tensor, sizes: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """Which of the singular values `sizes` are too large to be rounding error."""

    def column(tolerance: float | Tensor) -> Tensor:
        if not is_tensor(tolerance):
            return sizes.new_full((1,), tolerance)
        if tolerance.dtype.is_complex:
            raise RuntimeError(f"{name}: a tolerance cannot be complex")
        return tolerance.detach().to(sizes)[..., None]

    absolute = column(0.0 if atol is None else atol)
    rounding = column(dtypes.finfo(sizes.dtype).eps * max(A.shape[-2:]))
    relative = rounding.masked_fill(absolute > 0, 0) if rtol is None else column(rtol)
    largest = sizes.amax(-1, keepdim=True) if sizes.shape[-1] else 0
    return sizes > absolute.maximum(relative * largest)


def _pseudoinverse(A: Tensor, U: Tensor, S: Tensor, V: Tensor, counted: Tensor) -> Tensor:
    inverse = V * S.reciprocal().where(counted, 0)[..., None, :] @ U.mH
    return apply(_PINV, A, inverse)


@export("torch.linalg", out=True, autocast=False)
def pinv(
    input: Tensor,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """The Moore-Penrose inverse. Singular values up to max(atol, rtol * the largest) count as zero.

    `rtol`, or `rcond`, is by default eps * max(rows, columns), and 0 beside an `atol`. Runs on the host.
    """
    check_matrices("linalg.pinv", input)
    if hermitian:
        S, U = eigh(input.detach())
        V = U
    else:
        U, S, Vh = svd(input.detach(), full_matrices=False)
        V = Vh.mH
    counted = _above_tolerance("linalg.pinv", input, S.abs(), atol, rcond if rtol is None else rtol)
    return _pseudoinverse(input, U, S, V, counted)


@export("torch.linalg", out=True, autocast=False)
def matrix_rank(
    input: Tensor,
    tol: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """How many singular values exceed `tol`, or else the cutoff that `pinv` has. Runs on the host."""
    check_matrices("linalg.matrix_rank", input)
    if tol is not None:
        atol, rtol = tol, 0.0
    sizes = eigvalsh(input.detach()).abs() if hermitian else svdvals(input.detach())
    return _above_tolerance("linalg.matrix_rank", input, sizes, atol, rtol).sum(-1)


@export("torch.linalg", out=True, autocast=False)
def lstsq(input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None) -> Fit:
    """The shortest X that minimizes the norm of `input @ X - b`. Runs on the host.

    `driver` decides which other results are not empty: "gelsy", the default, gives the rank; "gels" needs
    full rank, and gives residuals; "gelsd" and "gelss" give all.
    """
    check_matrices("linalg.lstsq", input)
    driver = (driver or "gelsy").lower()
    if driver not in _DRIVERS:
        raise RuntimeError(f"linalg.lstsq: driver must be one of {_DRIVERS}, not {driver!r}")
    of_vectors = holds_vectors(input, b)
    A, B = system("linalg.lstsq", input, b[..., None] if of_vectors else b)
    if input.ndim - b.ndim not in (0, 1):
        raise RuntimeError(f"linalg.lstsq: b needs the input's {input.ndim} dims or one fewer, not {b.ndim}")
    if driver == "gelsy" and rcond is not None and rcond > 0 and A.numel():
        # A cutoff above rounding error shows that this driver drops columns, not singular values.
        basis = apply(LEADING_BASIS, A.detach(), attrs=rcond)
        U, S, Vh = svd(basis @ (basis.mH @ A.detach()), full_matrices=False)
        counted = (basis != 0).any(-2)
    else:
        U, S, Vh = svd(A.detach(), full_matrices=False)
        if driver == "gels":  # NumPy works in float64, so anything less is its rounding of a zero
            rcond = dtypes.finfo(dtypes.float64).eps * max(A.shape[-2:])
        elif rcond is not None and rcond < 0:  # LAPACK's way to ask for the machine's precision
            rcond = dtypes.finfo(S.dtype).eps
        counted = _above_tolerance("linalg.lstsq", A, S, None, rcond)
    if driver == "gels":
        raise_failures(
            "linalg.lstsq", first_of(~counted), "the input does not have full rank, as 'gels' needs."
        )
    X = _pseudoinverse(A, U, S, Vh.mH, counted) @ B

    residuals, rank, values = S.new_empty(0), S.new_empty(0, dtype=dtypes.int64), S.new_empty(0)
    if driver != "gelsy" and A.shape[-2] > A.shape[-1] and counted.all():
        errors = A @ X - B
        residuals = (errors.conj() * errors).real.sum(-2)
    if driver != "gels":
        rank = counted.sum(-1).expand(X.shape[:-2]).contiguous()
    if driver in ("gelsd", "gelss"):
        values = S.expand(*X.shape[:-2], -1).contiguous()
    return Fit(X.squeeze(-1) if of_vectors else column_major(X), residuals, rank, values)
