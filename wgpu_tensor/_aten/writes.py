"""Ops that write to part of a tensor, or that never read it. The device derives the other in-place ops."""

from __future__ import annotations

from .._tensor import Tensor
from .table import implements
from .tensors import Indices, index_key, index_put

for _name in ("index_add_", "index_copy_", "index_fill_", "scatter_add_"):
    implements(_name)(getattr(Tensor, _name))
implements("scatter_.src scatter_.value")(Tensor.scatter_)


@implements("fill_ zero_")
def _fill_(input: Tensor, value: Tensor | complex = 0) -> None:
    """Unlike other writes, these may go to an expanded tensor."""
    if input._layout.expanded:
        input = input[tuple(slice(None) if step else slice(1) for step in input.stride())]
    input.fill_(value)


@implements("index_put_.default _index_put_impl_")
def _index_put_(
    input: Tensor, indices: Indices, values: Tensor, accumulate: bool = False, unsafe: bool = False
) -> Tensor:
    if accumulate:
        return input.copy_(index_put(input, indices, values, True))
    input[index_key(indices)] = values
    return input
