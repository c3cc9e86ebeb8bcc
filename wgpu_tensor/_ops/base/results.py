"""`ValuesAndIndices`, the named tuple that reductions and sorts return."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ..._api.export import export

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export("torch.return_types")
class ValuesAndIndices(NamedTuple):
    """The result of `max`, `sort`, `topk` and their kin."""

    values: Tensor
    indices: Tensor
