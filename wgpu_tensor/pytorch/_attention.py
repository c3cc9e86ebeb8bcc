"""Sends `scaled_dot_product_attention` to our fused kernel. Only a device written in C++ gets to choose."""

from __future__ import annotations

import torch

from ._torch_internals import may_fuse_attention

aten = torch.ops.aten


def scaled_dot_product_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    if query.ndim == key.ndim == value.ndim == 3 and (attn_mask is None or attn_mask.ndim <= 3):
        batched = query[None], key[None], value[None], attn_mask, dropout_p, is_causal
        return scaled_dot_product_attention(*batched, scale=scale, enable_gqa=enable_gqa).squeeze(0)
    is_fusable = (
        query.ndim == key.ndim == value.ndim == 4
        and query.dtype in (torch.float32, torch.float16, torch.bfloat16)
        and query.shape[0] == key.shape[0] == value.shape[0]
        and key.shape[1] == value.shape[1]
        and (enable_gqa or query.shape[1] == key.shape[1])
        and not dropout_p
        and (attn_mask is None or (not is_causal and attn_mask.ndim >= 2))
    )
    if is_fusable and may_fuse_attention():
        fused = aten._scaled_dot_product_fused_attention_overrideable.default
        return fused(query, key, value, attn_mask, 0.0, is_causal, scale=scale)[0]
    return aten.scaled_dot_product_attention.default.decompose(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )
