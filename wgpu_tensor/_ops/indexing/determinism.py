"""Makes scatters repeatable on request. Nothing else here depends on the order in which threads run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._api.export import export
from ..._core import apply
from .ordering import ORDER

if TYPE_CHECKING:
    from ..._tensor import Tensor

_enabled = False


@export()
def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Whether scatters, and so the gradients of indexing, give the same bits on every run. They then sort."""
    global _enabled
    _enabled = bool(mode)


@export()
def are_deterministic_algorithms_enabled() -> bool:
    """The last `mode` given to `use_deterministic_algorithms`; at first False."""
    return _enabled


def without_races(index: Tensor, values: Tensor, dim: int, add: bool) -> tuple[Tensor, Tensor]:
    """An equal scatter in which the writes to one place may land in any order."""
    order = apply(ORDER, index.transpose(dim, -1).contiguous(), attrs=False)
    index, values = (each.transpose(dim, -1).gather(-1, order) for each in (index, values))
    reach = 1
    while reach < index.shape[-1]:
        same = index[..., reach:] == index[..., :-reach]
        earlier, later = values[..., :-reach], values[..., reach:]
        # Within a run of equal indices, the sum collects in the first element, or all take the last value.
        earlier.copy_((earlier + later if add else later).where(same, earlier))
        reach *= 2
    if add:
        values[..., 1:].masked_fill_(index[..., 1:] == index[..., :-1], 0)
    return index.transpose(dim, -1), values.transpose(dim, -1)
