"""`linear` and `embedding`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._api.export import export
from ..._core import on_one_device
from ..._core.autograd.tape import is_tracked
from ..base.promotion import autocasted
from ..elementwise.comparison import where
from ..indexing.gathering import index_select
from ..products.matrix_products import matmul

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export("torch.nn.functional")
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias."""
    input, weight, bias = autocasted(input, weight, bias)
    product = matmul(input, weight.t())
    if bias is None:
        return product
    if bias.dtype is not product.dtype:
        raise RuntimeError(f"linear: the bias is {bias.dtype}, but the weight is {product.dtype}")
    return product + bias


@export("torch.nn.functional")
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. The row `padding_idx` gets no gradient.

    The gradient is a dense tensor, also with `sparse`.
    """
    if weight.ndim != 2:
        raise RuntimeError(f"embedding: weight must be 2-D, but has shape {tuple(weight.shape)}")
    if padding_idx is not None and not -len(weight) <= padding_idx < len(weight):
        raise AssertionError("padding_idx must be within num_embeddings")
    ids, table = on_one_device((input.reshape(input.numel()), weight))
    if max_norm is not None:
        chosen = index_select(table.detach(), 0, ids)
        lengths = chosen.norm(norm_type, 1, keepdim=True)
        weight.detach().index_copy_(
            0, ids, where(lengths > max_norm, chosen * (max_norm / (lengths + 1e-7)), chosen)
        )
    rows = index_select(table, 0, ids)
    if is_tracked(rows):
        if scale_grad_by_freq:
            uses = rows.new_zeros(len(weight)).index_add(0, ids, rows.new_ones(len(ids)))
            rows = rows.detach() + (rows - rows.detach()) / uses[ids].unsqueeze(1)
        if padding_idx is not None:
            rows = where((ids == padding_idx % len(weight)).unsqueeze(1), rows.detach(), rows)
    return rows.view(*input.shape, weight.shape[1])
