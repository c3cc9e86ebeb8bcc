"""The transformer blocks that ONNX Runtime's optimizer and model builder write."""

from __future__ import annotations

from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._ops.shape.padding import pad_with
from .._registry import Fixed, operator
from .attention import after, attend, joined_heads, restricted, rotary_embedding, split_heads, window_mask
from .indexing import update_cache
from .normalization import layer_norm


@operator("com.microsoft.EmbedLayerNormalization")
def embed(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Literal[0, 1] = 1,
) -> tuple[Tensor, ...]:
    """The normalized embeddings, the length of each text, and the embeddings' sum."""
    total = words[ids] + (positions[: ids.shape[1]] if position_ids is None else positions[position_ids])
    if segments is not None and segment_ids is not None:
        total = total + segments[segment_ids]
    lengths = ids.new_zeros(len(ids)) if mask is None else (mask == 1).sum(1)
    return *layer_norm(total, gamma, beta, epsilon=epsilon, outputs=1), lengths.int(), total


def _visible(mask: Tensor, key: Tensor) -> Tensor:
    """From a flag for each key, or for each query and key, or from each text's end and perhaps its start."""
    if mask.ndim in (2, 3):
        return mask.reshape(len(mask), 1, -1, mask.shape[-1]) > 0
    if mask.shape not in [(len(key),), (2 * len(key),)]:
        raise NotImplementedError(f"a mask of shape {tuple(mask.shape)} is not supported")
    end, *start = mask.view(-1, len(key), 1, 1, 1)
    places = torch.arange(key.shape[2], dtype=mask.dtype, device=mask.device)
    return (places < end) & (places >= (start[0] if start else 0))


@operator("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    score_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> tuple[Tensor, ...]:
    if bias is not None:
        width = query.shape[-1]
        query = query + bias[:width]
        if key.ndim == 3:  # if they come split into heads, they have their biases already
            key, value = key + bias[width : 2 * width], value + bias[2 * width :]
    q = split_heads(query, num_heads)
    k, v = after(past_key, split_heads(key, num_heads)), after(past_value, split_heads(value, num_heads))
    if mask is not None:
        penalty = torch.where(_visible(mask, k), q.new_zeros((), dtype=torch.float32), mask_filter_value)
        score_bias = penalty if score_bias is None else score_bias + penalty
    if unidirectional:
        offset = 0 if past_key is None else past_key.shape[2]
        score_bias = restricted(score_bias, window_mask(q, k, offset, -1, 0))
    return joined_heads(attend(q, k, v, score_bias, scale or None)), k, v


@operator("com.microsoft.Attention")
def projected_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    score_bias: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: list[int] | None = None,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
    do_rotary: Literal[0] = 0,
    rotary_embedding_dim: int = 0,  # concerns only `do_rotary`
    past_present_share_buffer: Literal[0] = 0,
    outputs: int,
) -> tuple[Tensor, ...]:
    projected = x @ weights if bias is None else x @ weights + bias
    query, key, value = projected.split(qkv_hidden_sizes or weights.shape[1] // 3, -1)
    past_key, past_value = (None, None) if past is None else past.unbind()
    result, *present = multi_head_attention(
        *(query, key, value, None, mask, score_bias, past_key, past_value),
        num_heads=num_heads,
        scale=scale,
        unidirectional=unidirectional,
        mask_filter_value=mask_filter_value,
    )
    return (result, torch.stack(present)) if outputs > 1 else (result,)


@operator("com.microsoft.RotaryEmbedding")
def rotate(
    x: Tensor,
    positions: Tensor,
    cos: Fixed,
    sin: Fixed,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Literal[1] = 1,
    is_packed_batching: Literal[0] = 0,
) -> Tensor:
    if positions.ndim < 2:  # only the first is given
        positions = positions.reshape(1, 1) + torch.arange(x.shape[-2], device=x.device)
    heads = num_heads or x.shape[-1] // (2 * cos.shape[1])
    return rotary_embedding(
        x,
        cos,
        sin,
        positions,
        interleaved=interleaved,
        num_heads=heads,
        rotary_embedding_dim=rotary_embedding_dim,
    )


def _cached(past: Tensor | None, new: Tensor, starts: Tensor, length: int) -> Tensor:
    past = new[:, :, :0] if past is None else past
    return update_cache(pad_with(past, [(0, max(length - past.shape[2], 0)), (0, 0)], 0), new, starts)


@operator("com.microsoft.GroupQueryAttention")
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total_length: int,
    cos: Fixed | None = None,
    sin: Fixed | None = None,
    positions: Tensor | None = None,
    score_bias: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: Literal[-1, 0] = -1,
    qk_output: Literal[0] = 0,
    causal: Literal[1] = 1,
    sliding_window_cache: Literal[0] = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    v_quant_type: Literal["NONE"] = "NONE",
    # These concern only inputs that are refused: a quantized cache, and the weights of norms.
    kv_cache_bit_width: int = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float = 1e-6,
    k_norm_epsilon: float = 1e-6,
) -> tuple[Tensor, ...]:
    """A cache may have room to spare. Each text's new keys follow its own earlier ones."""
    if key is None or value is None:
        heads = [num_heads, kv_num_heads, kv_num_heads]
        q, k, v = split_heads(query, sum(heads)).split(heads, 1)
    else:
        q, k, v = (
            split_heads(query, num_heads),
            split_heads(key, kv_num_heads),
            split_heads(value, kv_num_heads),
        )
    count, lengths = q.shape[2], last_positions.view(-1, 1, 1, 1) + 1
    starts = torch.zeros_like(lengths) if count == total_length else lengths - count  # a prompt may be padded
    if do_rotary:
        if cos is None or sin is None:
            raise ValueError("do_rotary needs the tables of cosines and sines")
        if positions is None:
            positions = starts.view(-1, 1) + torch.arange(count, device=q.device)
        width = 2 * cos.shape[1]
        q, k = (
            rotate(each, positions, cos, sin, interleaved=rotary_interleaved, rotary_embedding_dim=width)
            for each in (q, k)
        )
    k, v = _cached(past_key, k, starts, total_length), _cached(past_value, v, starts, total_length)
    keys, values = k[:, :, :total_length], v[:, :, :total_length]
    is_real = torch.arange(total_length, dtype=lengths.dtype, device=q.device) < lengths
    mask = restricted(score_bias, is_real & window_mask(q, keys, starts, local_window_size - 1, 0))
    return joined_heads(attend(q, keys, values, mask, scale or None, softcap)), k, v
