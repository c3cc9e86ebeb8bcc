"""Checks the matrices that the functions of this package are given."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._core import is_tensor, narrowed, on_one_device
from ..._graph import dtypes
from ..._graph.layout import broadcast_shapes

if TYPE_CHECKING:
    from ..._tensor import Tensor

# PyTorch raises RuntimeError where it checks the dtype, and NotImplementedError where it finds no kernel.
# Most of its functions check for integers, and have no kernel for half precision. The exceptions:
_CHECKED_FOR_HALF = {"linalg.inv", "linalg.inv_ex", "linalg.pinv", "linalg.lstsq", "linalg.slogdet"}
_UNCHECKED_FOR_INTEGERS = {
    *("linalg.eigh", "linalg.eigvalsh", "linalg.lu", "linalg.lu_factor", "linalg.lu_factor_ex"),
    *("linalg.householder_product", "linalg.solve_triangular"),
    *("geqrf", "ormqr", "cholesky_inverse", "cholesky_solve", "triangular_solve"),
}


def check_matrices(name: str, A: Tensor) -> None:
    """Refuses all but a matrix, or a stack of them, in full precision."""
    if not is_tensor(A):
        raise TypeError(f"{name}() takes a Tensor, not {type(A).__name__}")
    if A.ndim < 2:
        raise RuntimeError(f"{name}: a matrix needs at least 2 dimensions, but got shape {tuple(A.shape)}")
    if not dtypes.is_differentiable(A.dtype) or dtypes.is_half(A.dtype):
        no_kernel = (
            name not in _CHECKED_FOR_HALF if dtypes.is_half(A.dtype) else name in _UNCHECKED_FOR_INTEGERS
        )
        error = NotImplementedError if no_kernel else RuntimeError
        raise error(f"{name} takes float32, float64 or complex, but got {A.dtype}. Call .float().")


def check_square(name: str, A: Tensor) -> None:
    """`check_matrices`, for square ones."""
    check_matrices(name, A)
    if A.shape[-2] != A.shape[-1]:
        raise RuntimeError(f"{name} takes square matrices, but these are {A.shape[-2]} by {A.shape[-1]}")


def system(name: str, A: Tensor, B: Tensor, left: bool = True) -> tuple[Tensor, Tensor]:
    """The two sides of `A @ X = B`, or of `X @ A = B`, on one device."""
    check_matrices(name, A)
    check_matrices(name, B)
    A, B = narrowed(A, B)
    if A.dtype is not B.dtype:
        raise RuntimeError(f"{name}: both sides must have the same dtype, but got {A.dtype} and {B.dtype}")
    shared = -2 if left else -1
    if A.shape[shared] != B.shape[shared]:
        raise RuntimeError(
            f"{name}: shapes {tuple(A.shape)} and {tuple(B.shape)} are incompatible as A and B in "
            f"{'AX = B' if left else 'XA = B'}"
        )
    broadcast_shapes(A.shape[:-2], B.shape[:-2])
    return on_one_device((A, B))


def holds_vectors(A: Tensor, B: Tensor) -> bool:
    """Whether the `B` of `A @ X = B` is read as one vector, or one for each matrix."""
    return is_tensor(B) and (B.ndim == 1 or B.shape == A.shape[:-1])
