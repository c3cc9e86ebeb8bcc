"""Says why a name that PyTorch has is not here."""

from __future__ import annotations

from typing import Any, NoReturn

_REASONS = {
    "Matrix factorizations and solvers are not implemented. Use NumPy or SciPy on tensor.numpy().": """
        cholesky cholesky_ex cholesky_inverse cholesky_solve cond det eig eigh eigvals eigvalsh geqrf
        householder_product inv inv_ex inverse ldl_factor ldl_solve lobpcg logdet lstsq lu lu_factor lu_solve
        lu_unpack matrix_exp matrix_rank orgqr ormqr pca_lowrank pinv pinverse qr slogdet solve solve_ex
        solve_triangular svd svd_lowrank svdvals tensorinv tensorsolve triangular_solve
    """,
    "Only dense tensors are implemented.": """
        masked nested sparse sparse_bsc_tensor sparse_bsr_tensor sparse_coo sparse_coo_tensor
        sparse_csc_tensor sparse_csr sparse_csr_tensor
    """,
    "This dtype is not implemented.": """
        chalf complex32 float8_e4m3fn float8_e5m2 qint8 qint32 quint8 uint16 uint32 uint64
    """,
    "PyTorch's quantization is not implemented.": """
        ao dequantize quantization quantize_per_channel quantize_per_tensor
    """,
    "Graph capture and export are not implemented. compile() replays a function without its Python.": """
        export fx jit
    """,
    "Work on several devices or processes at once is not implemented.": "distributed multiprocessing",
}
_REASON_FOR = {name: reason for reason, names in _REASONS.items() for name in names.split()}


def explain_in(namespace: dict[str, Any]) -> None:
    """Gives a public module its `__getattr__`. A visible one would make type checkers accept any name."""
    module = namespace["__name__"]
    original = "torch" + module.removeprefix(__package__)

    def __getattr__(name: str) -> NoReturn:
        message = f"module {module!r} has no attribute {name!r}"
        if not name.startswith("_"):
            message += ". " + _REASON_FOR.get(
                name, f"If {original}.{name} exists, it is not implemented here."
            )
        raise AttributeError(message)

    namespace["__getattr__"] = __getattr__
