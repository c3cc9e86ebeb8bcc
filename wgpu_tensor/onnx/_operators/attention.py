"""Attention, and rotary position embeddings."""

from __future__ import annotations

import math
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor
from wgpu_tensor.nn import functional as F

from ..._core import widened
from ..._ops.shape.padding import pad_with
from .._registry import Fixed, operator


def split_heads(x: Tensor, count: int) -> Tensor:
    """(batch, length, features) as (batch, head, length, features of a head), unless it is that already."""
    if x.ndim == 4:
        return x
    if count < 1 or x.shape[-1] % count:
        raise ValueError(f"{x.shape[-1]} features cannot be split into {count} heads")
    return x.unflatten(-1, (count, x.shape[-1] // count)).transpose(1, 2)


def joined_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def after(past: Tensor | None, new: Tensor) -> Tensor:
    return new if past is None else torch.cat([past, new], 2)


def window_mask(query: Tensor, key: Tensor, offset: Tensor | int, left: int, right: int) -> Tensor:
    """The keys in each query's window. The first query is at `offset`. A negative bound is no bound."""
    queries, keys = (
        torch.arange(each.shape[2], dtype=torch.int32, device=key.device) for each in (query, key)
    )
    ahead = keys - (queries.unsqueeze(1) + offset)
    return ((ahead >= -left) | (left < 0)) & ((ahead <= right) | (right < 0))


def restricted(mask: Tensor | None, seen: Tensor) -> Tensor:
    if mask is None:
        return seen
    return mask & seen if mask.dtype is torch.bool else torch.where(seen, mask, -math.inf)


def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None, softcap: float = 0.0
) -> Tensor:
    if softcap:
        return _in_stages(query, key, value, mask, scale, softcap)[-1]
    return F.scaled_dot_product_attention(
        query, key, value.to(query.dtype), mask, scale=scale, enable_gqa=True
    )


def _in_stages(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None, softcap: float
) -> list[Tensor]:
    """The scores; then those capped, masked and normalized; and the result."""
    key, value = (
        widened(each).repeat_interleave(query.shape[1] // each.shape[1], 1) for each in (key, value)
    )
    scores = widened(query) @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    masked = capped = (scores / softcap).tanh() * softcap if softcap else scores
    if mask is not None:
        masked = torch.where(mask, capped, -math.inf) if mask.dtype is torch.bool else capped + mask
    sees_nothing = (masked == -math.inf).all(-1, keepdim=True)
    weights = masked.masked_fill(sees_nothing, 0).softmax(-1).masked_fill(sees_nothing, 0)
    return [each.to(query.dtype) for each in (scores, capped, masked, weights, weights @ value)]


@operator("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    key_lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: Literal[0, 1, 10, 11, 16] = 0,  # float32 is within the result's rounding of each
    outputs: int,
) -> tuple[Tensor, ...]:
    q = split_heads(query, q_num_heads)
    k, v = (
        after(past_key, split_heads(key, kv_num_heads)),
        after(past_value, split_heads(value, kv_num_heads)),
    )
    if mask is not None:
        mask = mask if mask.dtype is torch.bool else mask.to(widened(q).dtype)
        mask = pad_with(
            mask, [(0, k.shape[2] - mask.shape[-1])], False if mask.dtype is torch.bool else -math.inf
        )
    offset: Tensor | int = 0 if past_key is None else past_key.shape[2]
    if key_lengths is not None:
        lengths = key_lengths.int().view(-1, 1, 1, 1)
        mask = restricted(mask, torch.arange(k.shape[2], dtype=torch.int32, device=k.device) < lengths)
        offset = lengths - q.shape[2] if past_key is None else offset
    right = 0 if is_causal else right_window_size
    if max(left_window_size, right) >= 0:
        mask = restricted(mask, window_mask(q, k, offset, left_window_size, right))
    if outputs < 4:
        result, shown = attend(q, k, v, mask, scale, softcap), []
    else:
        stages = _in_stages(q, k, v, mask, scale, softcap)
        result, shown = stages[-1], [stages[qk_matmul_output_mode]]
    return joined_heads(result) if query.ndim == 3 else result, k, v, *shown


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Fixed,
    sin: Fixed,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = widened(split_heads(x, num_heads))
    width = rotary_embedding_dim or heads.shape[-1]
    cos, sin = (
        (each if positions is None else each[positions])[:, None, :, : width // 2] for each in (cos, sin)
    )
    pair_dim = -1 if interleaved else -2
    a, b = (
        heads[..., :width].unflatten(-1, (width // 2, 2) if interleaved else (2, width // 2)).unbind(pair_dim)
    )
    turned = torch.stack([a * cos - b * sin, a * sin + b * cos], pair_dim).flatten(-2)
    if width < heads.shape[-1]:
        turned = torch.cat([turned, heads[..., width:]], -1)
    return (joined_heads(turned) if x.ndim == 3 else turned).to(x.dtype)


@operator("LinearAttention")
def linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    scale: float = 0.0,
    update_rule: Literal["linear", "gated", "delta", "gated_delta"] = "gated_delta",
    chunk_size: int = 64,  # a hint, which changes no result
    outputs: int,
) -> tuple[Tensor, ...]:
    if ("gated" in update_rule, "delta" in update_rule) != (decay is not None, beta is not None):
        raise ValueError(f"the inputs decay and beta do not suit the rule {update_rule!r}")
    heads = v_num_heads or kv_num_heads
    q = split_heads(query.float(), q_num_heads).repeat_interleave(heads // kv_num_heads, 1)
    k = split_heads(key.float(), kv_num_heads).repeat_interleave(heads // kv_num_heads, 1)
    v = split_heads(value.float(), heads)
    q = q.unflatten(1, (heads, q.shape[1] // heads)) * (scale or k.shape[-1] ** -0.5)
    kept = None if decay is None else split_heads(decay.float().exp(), heads)
    state = k.new_zeros(len(k), heads, k.shape[-1], v.shape[-1]) if past is None else past.float()

    results = [q.new_zeros(*q.shape[:3], 0, v.shape[-1])]
    states = [state.unsqueeze(1)[:, :0]]
    for time in range(k.shape[2]):
        column, update = k[:, :, time, :, None], v[:, :, time, None]
        if kept is not None:
            state = state * kept[:, :, time, :, None]
        if beta is not None:
            update = beta[:, time, :, None, None] * (update - column.mT @ state)
        state = state + column * update
        results.append((q[:, :, :, time] @ state).unsqueeze(3))
        if outputs > 2:
            states.append(state.unsqueeze(1))
    of = (query if past is None else past).dtype
    result = joined_heads(torch.cat(results, 3).flatten(1, 2))
    return result.to(query.dtype), state.to(of), torch.cat(states, 1).to(of)
