"""Products and factorizations.

Eigenvalues, singular values, least squares and LDL have no rows: we would compute them on the host too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import wgpu_tensor as ours

from .._ops.products.experts import expert_linear
from .._tensor import Tensor
from .derivatives import gradient, gradients
from .table import DEVICE_ONLY, implements

linalg = ours.linalg


def _with_factors(function: Callable[[Tensor], tuple[Tensor, ...]]) -> Callable[..., Any]:
    """PyTorch's derivatives expect the factors of the transpose where `A` is real and row-major."""
    return lambda A: (*function(A), *linalg.lu_factor_ex(A.mT if _is_transposed(A) else A)[:2])


def _is_transposed(A: Tensor) -> bool:
    return A.is_contiguous() and not A.is_complex()


implements("_linalg_det", DEVICE_ONLY)(_with_factors(lambda A: (linalg.det(A),)))
implements("_linalg_slogdet", DEVICE_ONLY)(_with_factors(linalg.slogdet))


@implements("_linalg_solve_ex")
def _solve(A: Tensor, B: Tensor, **options: bool) -> tuple[Tensor, ...]:
    return linalg.solve_ex(A, B, **options).result, *linalg.lu_factor_ex(A)


implements("_cdist_forward")(lambda left, right, p, compute_mode: ours.cdist(left, right, p))
implements("_pdist_forward")(ours.pdist)
implements("_pdist_backward")(lambda grad, input, p, result: gradient(ours.pdist, grad, input, p))


@implements("_cdist_backward")
def _cdist_backward(grad: Tensor, left: Tensor, right: Tensor, p: float, result: Tensor) -> Tensor | None:
    return gradient(ours.cdist, grad, left.expand(*grad.shape[:-2], *left.shape[-2:]), right, p)


implements("mm.dtype bmm.dtype")(lambda left, right, dtype: left.to(dtype) @ right.to(dtype))
implements("_int_mm")(lambda left, right: left.int() @ right.int())


@implements("addmm.dtype baddbmm.dtype")
def _add_product(start: Tensor, left: Tensor, right: Tensor, dtype: ours.dtype, **factors: Any) -> Tensor:
    add = ours.addmm if left.ndim == 2 else ours.baddbmm
    return add(start.to(dtype), left.to(dtype), right.to(dtype), **factors)


@implements("_addmm_activation")
def _addmm_activation(*operands: Tensor, use_gelu: bool = False, **factors: Any) -> Tensor:
    result = ours.addmm(*operands, **factors)
    return ours.nn.functional.gelu(result) if use_gelu else result.relu()


@implements("_grouped_mm")
def _grouped_mm(
    left: Tensor,
    right: Tensor,
    ends: Tensor | None = None,
    bias: Tensor | None = None,
    dtype: ours.dtype | None = None,
) -> Tensor | None:
    """A product for each group. A 3D operand has a matrix for each, and `ends` cuts up a 2D one."""
    ranks = left.ndim, right.ndim
    is_valid = {*ranks} <= {2, 3} and (ends is None) == (ranks == (3, 3)) and left.dtype is right.dtype
    if (
        not is_valid
        or left.shape[-1] != right.shape[-2]
        or bias is not None
        or dtype not in (None, left.dtype)
    ):
        raise NotImplementedError("of these arguments")
    if ends is None:
        return ours.bmm(left, right)
    if ends.ndim != 1 or any(each.ndim == 3 and len(each) != len(ends) for each in (left, right)):
        raise RuntimeError(f"grouped_mm: offs of shape {tuple(ends.shape)} must hold the end of each group")
    if ranks == (2, 3):
        return _by_groups(left, right.mT, ends)
    if ranks == (3, 2):
        return _by_groups(right.mT, left, ends).mT.contiguous()
    # Cut along the inner dim, it is the gradient of the first kind of product by its matrices.
    matrices = left.new_zeros(len(ends), len(left), right.shape[1])
    return gradients(_by_groups, left.mT, [right, matrices, ends], [False, True, False])[1]


def _by_groups(rows: Tensor, matrices: Tensor, ends: Tensor) -> Tensor:
    """`matrices[group] @ row` for each row. Those after the last group may hold anything, and give zeros."""
    places = ours.arange(len(rows), dtype=ends.dtype, device=rows.device).unsqueeze(1)
    groups, is_used = ours.searchsorted(ends, places, right=True, out_int32=True), places < ends[-1]
    products = expert_linear(rows.where(is_used, 0), matrices, groups.clamp_max(len(ends) - 1))
    return products.squeeze(1).where(is_used, 0)
