"""Fused attention, under the names that PyTorch gives it for the CPU and for a device of another's making."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._tensor import Tensor
from ..nn import functional as F
from .derivatives import Gradients, gradients
from .table import FIRST_RESULT, implements


@implements("_scaled_dot_product_flash_attention_for_cpu", FIRST_RESULT)
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,  # PyTorch never picks this op for dropout
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Tensor:
    return F.scaled_dot_product_attention(
        query, key, value, attn_mask, 0.0, is_causal, scale=scale, enable_gqa=True
    )


@implements("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Any,
    logsumexp: Any,
    *args: Any,
    **kwargs: Any,
) -> Gradients:
    return gradients(
        lambda *leaves: _attention(*leaves, *args, **kwargs), grad, [query, key, value], [True] * 3
    )


@implements("_scaled_dot_product_fused_attention_overrideable")
def _device_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,  # the device never picks this op for dropout
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    """The other results are for a device's own backward op, and ours needs none of them."""
    result = _attention(query, key, value, 0.0, is_causal, attn_mask=mask, scale=scale)
    return result, None, None, None, query.shape[-2], key.shape[-2], None, None, None


@implements("_scaled_dot_product_fused_attention_overrideable_backward")
def _device_attention_backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    wanted: Sequence[bool],
    *others: Any,
    scale: float | None = None,
) -> Gradients:
    *_, is_causal, _, _ = others

    def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        return _attention(query, key, value, 0.0, is_causal, attn_mask=mask, scale=scale)

    return gradients(attend, grad, [query, key, value, mask], wanted)
