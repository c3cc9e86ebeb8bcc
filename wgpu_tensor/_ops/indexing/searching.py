"""Binary search in sorted tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from ..._api.export import export
from ..._core import cast
from ..._graph import dtypes
from ..base.promotion import Operand, all_tensors, invalid_dtype, unsupported
from .sorting import sort

if TYPE_CHECKING:
    from ..._tensor import Tensor

_FEWEST_WORTH_SORTING = 32  # with fewer test elements, `isin` compares with each instead


def count_below(rows: Tensor, values: Tensor, or_equal: bool) -> Tensor:
    """How many elements of its sorted row each value exceeds, as int32. Rows lie along the last dim."""
    size = rows.shape[-1]
    count = values.new_zeros(values.shape, dtype=dtypes.int32)
    for bit in reversed(range(size.bit_length())):
        trial = (count + (1 << bit)).clamp_max(size)
        probe = rows.gather(-1, trial - 1)
        count = trial.where(probe <= values if or_equal else probe < values, count)
    return count.masked_fill(values.isnan(), size) if values.dtype.is_floating_point else count


@export(out=True)
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in the sorted last dim: before its equals, or after them if `right`."""
    if side not in (None, "left", "right") or (side == "left" and right):
        raise RuntimeError(f"searchsorted: side={side!r} is not 'left' or 'right', or contradicts right=True")
    of, (rows, values) = all_tensors(sorted_sequence, input)
    if of.is_complex:
        raise unsupported("searchsorted", of)
    if not rows.ndim or (rows.ndim > 1 and (not values.ndim or rows.shape[:-1] != values.shape[:-1])):
        raise RuntimeError(
            f"searchsorted: the sorted shape {tuple(rows.shape)} must be a vector's, or match the values' "
            f"{tuple(values.shape)} in all dims but the last"
        )
    if sorter is not None:
        if sorter.shape != rows.shape:
            raise RuntimeError(
                f"searchsorted: sorter has shape {tuple(sorter.shape)}, not {tuple(rows.shape)}"
            )
        rows = rows.gather(-1, sorter)
    wanted = values.reshape(values.numel()) if rows.ndim == 1 else values
    places = count_below(rows.detach(), wanted.detach(), right or side == "right").reshape(values.shape)
    return places if out_int32 else cast(places, dtypes.int64)


@export(out=True)
def bucketize(input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """The bucket of each value, between sorted `boundaries`."""
    if boundaries.ndim != 1:
        raise RuntimeError(
            f"bucketize: boundaries must be a vector, but have shape {tuple(boundaries.shape)}"
        )
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@export(out=True)
def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Elementwise: whether a value is among `test_elements`."""
    of, (values, choices) = all_tensors(elements, test_elements)
    if of.is_complex or of is dtypes.bool_:
        raise invalid_dtype("isin", of)
    flat, choices = values.detach().reshape(values.numel()), choices.detach().reshape(choices.numel())
    if len(choices) < _FEWEST_WORTH_SORTING:
        found = (flat.unsqueeze(1) == choices).any(1)
    else:
        choices = sort(choices).values
        found = choices.gather(0, count_below(choices, flat, False).clamp_max(len(choices) - 1)) == flat
    return (~found if invert else found).view(values.shape)
