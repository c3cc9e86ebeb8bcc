"""Fused attention, under the names that PyTorch gives it for the CPU and for a device of another's making."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import wgpu_tensor as ours

from .._tensor import Tensor
from ..nn import functional as F
from .derivatives import Gradients, gradients
from .table import DEVICE_ONLY, FIRST_RESULT, implements

_KEY_PADDING = 1  # the type of a mask of shape (batch, keys)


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


# The fast paths that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` take in inference


@implements("_native_multi_head_attention")
def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    weight: Tensor,
    bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    query, key, value = (
        F.linear(*operands).unflatten(-1, (heads, width // heads)).transpose(1, 2)
        for operands in zip((query, key, value), weight.chunk(3), bias.chunk(3), strict=True)
    )
    if mask is not None:
        mask = mask[:, None, None] if mask_type == _KEY_PADDING else mask
        mask = ours.where(mask, -math.inf, 0.0) if mask.dtype is ours.bool else mask
        mask = mask.to(query.dtype)
    shares = None
    if need_weights:
        scores = query * query.shape[-1] ** -0.5 @ key.mT
        shares = (scores if mask is None else scores + mask).softmax(-1)
    result = F.scaled_dot_product_attention(query, key, value, mask) if shares is None else shares @ value
    result = F.linear(result.transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, shares.mean(1) if shares is not None and average_weights else shares


@implements("_transformer_encoder_layer_fwd")
def _encoder_layer(x: Tensor, *args: Any) -> Tensor:
    attention, (use_gelu, norm_first, eps) = args[:6], args[6:9]
    first_norm, second_norm, inner, outer = (args[at : at + 2] for at in range(9, 17, 2))
    mask, mask_type = (*args[17:], None, None)[:2]

    def attend(x: Tensor) -> Tensor:
        return _multi_head_attention(x, x, x, *attention, mask, False, False, mask_type)[0]  # type: ignore[call-arg]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = F.linear(x, *inner)
        return F.linear(F.gelu(hidden) if use_gelu else hidden.relu(), *outer)

    for block, (weight, bias) in (attend, first_norm), (feed_forward, second_norm):
        if norm_first:
            x = x + block(F.layer_norm(x, x.shape[-1], weight, bias, eps))
        else:
            x = F.layer_norm(x + block(x), x.shape[-1], weight, bias, eps)
    return x


# The device has no nested tensors. This answer makes `nn.TransformerEncoder` keep its padding mask.
implements("_nested_tensor_from_mask_left_aligned", DEVICE_ONLY)(lambda input, mask: False)
