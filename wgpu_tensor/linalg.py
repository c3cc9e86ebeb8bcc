"""Linear algebra, as in `torch.linalg`. This is an index of `_ops/linalg/`.

Cholesky, LU, QR and triangular solves run on the GPU, as does all that rests on them. A function that can
raise `LinAlgError` reads one number for each matrix back to find out; its `_ex` form does not, and so suits
`compile`. Singular values, eigenvalues and LDL go through NumPy on the host.
"""

from ._ops.linalg.failures import LinAlgError
from ._api.namespaces import publish

# Written by scripts/export_lists.py, from the `@export` declarations and the other names here.
# fmt: off
from ._ops.linalg.cholesky import cholesky, cholesky_ex
from ._ops.linalg.determinants import det, slogdet
from ._ops.linalg.eigenvalues import eig, eigh, eigvals, eigvalsh
from ._ops.linalg.exponential import matrix_exp, matrix_power
from ._ops.linalg.ldl import ldl_factor, ldl_factor_ex, ldl_solve
from ._ops.linalg.least_squares import lstsq, matrix_rank, pinv
from ._ops.linalg.lu import lu, lu_factor, lu_factor_ex, lu_solve
from ._ops.linalg.norms import cond, matrix_norm, norm, vector_norm
from ._ops.linalg.qr import householder_product, qr
from ._ops.linalg.singular_values import svd, svdvals
from ._ops.linalg.solving import inv, inv_ex, solve, solve_ex, tensorinv, tensorsolve
from ._ops.linalg.triangular import solve_triangular
from ._ops.linalg.vectors import cross, diagonal, vander, vecdot
from ._ops.products.matrix_products import matmul
from ._ops.products.vector_products import multi_dot

__all__ = [
    "LinAlgError", "cholesky", "cholesky_ex", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals",
    "eigvalsh", "householder_product", "inv", "inv_ex", "ldl_factor", "ldl_factor_ex", "ldl_solve", "lstsq",
    "lu", "lu_factor", "lu_factor_ex", "lu_solve", "matmul", "matrix_exp", "matrix_norm", "matrix_power",
    "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "solve_ex", "solve_triangular",
    "svd", "svdvals", "tensorinv", "tensorsolve", "vander", "vecdot", "vector_norm",
]
# fmt: on

publish(globals())
