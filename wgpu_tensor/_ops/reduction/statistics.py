"""Reductions that skip NaN, and covariance."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ..._api.export import export
from ..._core import cast, widened
from ..._graph import dtypes
from ..base.arguments import Dims
from ..base.promotion import all_tensors
from ..elementwise.checks import provided

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export(out=True)
def nansum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The sum over dims, with NaN counting as zero."""
    return input.masked_fill(input.isnan(), 0).sum(dim, keepdim, dtype=dtype)


@export(out=True)
def nanmean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The average over dims of the values that are not NaN."""
    of = dtype or input.dtype
    if not (dtypes.is_differentiable(of) and dtypes.is_differentiable(input.dtype)):
        raise RuntimeError(f"nanmean() takes and gives floats or complex numbers, not {input.dtype} and {of}")
    counts = (~input.isnan()).sum(dim, keepdim, dtype=dtypes.int32)
    return cast(nansum(widened(cast(input, of)), dim, keepdim) / counts, of)


@export("torch.return_types")
class MinAndMax(NamedTuple):
    """The result of `aminmax`."""

    min: Tensor
    max: Tensor


@export(out=True)
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    """The least and the greatest value, along a dim or in all."""
    return MinAndMax(input.amin(dim, keepdim), input.amax(dim, keepdim))


def _checked_weights(name: str, weights: Tensor, count: int, is_float: bool) -> Tensor:
    if weights.ndim > 1 or weights.numel() != count or weights.dtype.is_floating_point != is_float:
        raise RuntimeError(
            f"cov: {name} must be {count} {'floats' if is_float else 'integers'}, "
            f"not {weights.dtype} of shape {tuple(weights.shape)}"
        )
    valid = (weights >= 0) & (weights.sum() > 0)
    return provided(valid, weights, f"cov: {name} cannot be negative or all zero")


@export()
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariance of each pair of rows. `fweights` count the columns, and `aweights` rate them."""
    if input.ndim > 2 or input.dtype is dtypes.bool_:
        raise RuntimeError(f"cov takes numbers in at most 2 dims, not {input.dtype} of {tuple(input.shape)}")
    of, (rows,) = all_tensors(input if input.ndim == 2 else input.reshape(1, input.numel()), to_float=True)
    if aweights is not None and aweights.is_floating_point():
        of = dtypes.promote_types(of, aweights.dtype)
        rows = cast(rows, dtypes.accumulator(of))
    count = rows.shape[1]
    weights = importance = rows.new_ones(count, dtype=rows.dtype.to_real())
    if aweights is not None:
        weights = importance = cast(_checked_weights("aweights", aweights, count, True), weights.dtype)
    if fweights is not None:
        weights = weights * _checked_weights("fweights", fweights, count, False)
    total = weights.sum()
    centred = rows - (rows * weights).sum(1, True) / total
    freedom = total - correction * (weights * importance).sum() / total if count else total
    return cast((centred @ (centred * weights).mH) / freedom.clamp_min(0), of).squeeze()


@export()
def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlation of each pair of rows."""
    covariance = cov(input)
    if not covariance.ndim:
        return covariance / covariance
    spread = covariance.diagonal().real.sqrt()
    correlation = covariance / spread.unsqueeze(1) / spread
    return correlation if correlation.dtype.is_complex else correlation.clamp(-1, 1)
