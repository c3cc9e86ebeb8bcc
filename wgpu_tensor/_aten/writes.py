"""Ops that write to part of a tensor, or that never read it. The device derives the other in-place ops."""

from __future__ import annotations

from .._tensor import Tensor
from .table import implements
from .tensors import Indices, index_key, index_put

for _name in "fill_ index_add_.default index_copy_.default scatter_add_ zero_".split():  # noqa: SIM905
    implements(_name)(getattr(Tensor, _name.partition(".")[0]))
implements("scatter_.src scatter_.value")(Tensor.scatter_)


@implements("_index_put_impl_")
def _index_put_(
    input: Tensor, indices: Indices, values: Tensor, accumulate: bool = False, unsafe: bool = False
) -> Tensor:
    if accumulate:
        return input.copy_(index_put(input, indices, values, True))
    input[index_key(indices)] = values
    return input
