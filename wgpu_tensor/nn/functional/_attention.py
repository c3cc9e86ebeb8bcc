"""Multi-head attention: the projections and masks around `scaled_dot_product_attention`."""

from __future__ import annotations

import math

from ..._api.export import export
from ..._graph.dtypes import bool_
from ..._ops.nn.attention import scaled_dot_product_attention
from ..._ops.nn.linear import linear
from ..._ops.shape.join import cat
from ..._ops.shape.padding import pad_with
from ..._tensor import Tensor
from ._dropout import dropout


@export("torch.nn.functional")
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """`nn.MultiheadAttention` as a function, for inputs of shape (length, [N,] features)."""
    _check_inputs(query, key, value, embed_dim_to_check, num_heads)
    if is_causal and attn_mask is None:
        raise RuntimeError(
            "is_causal only describes attn_mask: pass Transformer.generate_square_subsequent_mask too"
        )
    separate = (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight else None
    batched = query.ndim == 3
    q, k, v = (
        _heads(each.transpose(0, 1) if batched else each.unsqueeze(0), num_heads)
        for each in _projected((query, key, value), in_proj_weight, separate, in_proj_bias)
    )
    samples = len(q)
    if static_k is not None:
        k = static_k.unflatten(0, (samples, num_heads))
    if static_v is not None:
        v = static_v.unflatten(0, (samples, num_heads))
    if key_padding_mask is not None and not batched:
        key_padding_mask = key_padding_mask.unsqueeze(0)

    sources = k.shape[2]
    if bias_k is not None and bias_v is not None:
        k, v = (
            cat([x, _heads(b.reshape(1, 1, -1), num_heads).expand(samples, -1, -1, -1)], 2)
            for x, b in ((k, bias_k), (v, bias_v))
        )
    if add_zero_attn:
        k, v = (pad_with(x, [(0, 1), (0, 0)], 0) for x in (k, v))
    is_causal = is_causal and key_padding_mask is None and not need_weights
    mask = None if is_causal else _merged_mask(attn_mask, key_padding_mask, q, sources)
    if mask is not None:
        mask = pad_with(mask, [(0, k.shape[2] - sources)], 0)

    weights, p = None, dropout_p if training else 0.0
    if need_weights:
        scores = (q / math.sqrt(q.shape[-1])) @ k.transpose(-2, -1)
        weights = dropout((scores if mask is None else scores + mask).softmax(-1), p)
        mixed = weights @ v
        weights = weights.mean(1) if average_attn_weights else weights
    else:
        mixed = scaled_dot_product_attention(q, k, v, attn_mask=mask, dropout_p=p, is_causal=is_causal)
    output = linear(mixed.permute(2, 0, 1, 3).flatten(2), out_proj_weight, out_proj_bias)
    if batched:
        return output, weights
    return output.squeeze(1), None if weights is None else weights.squeeze(0)


def _check_inputs(query: Tensor, key: Tensor, value: Tensor, width: int, heads: int) -> None:
    # PyTorch asserts these, so AssertionError is what callers catch.
    shapes = ", ".join(str(tuple(each.shape)) for each in (query, key, value))
    if query.ndim not in (2, 3) or key.ndim != query.ndim or key.shape[:-1] != value.shape[:-1]:
        raise AssertionError(f"attention: query, key and value of shapes {shapes} do not belong together")
    if query.shape[-1] != width or width % heads:
        raise AssertionError(f"attention: expected {width} features in {heads} heads, got shapes {shapes}")
    if query.shape[1:-1] != key.shape[1:-1]:
        raise RuntimeError(f"attention: query, key and value of shapes {shapes} differ in batch size")


def _projected(
    inputs: tuple[Tensor, Tensor, Tensor],
    packed: Tensor | None,
    separate: tuple[Tensor | None, ...] | None,
    bias: Tensor | None,
) -> list[Tensor]:
    if separate is None and packed is not None and inputs[0] is inputs[1] is inputs[2]:
        return list(linear(inputs[0], packed, bias).chunk(3, -1))
    given = separate or (() if packed is None else packed.chunk(3))
    weights = [weight for weight in given if weight is not None]
    if len(weights) != 3:
        raise AssertionError("attention needs in_proj_weight, or all three separate projection weights")
    biases = [None] * 3 if bias is None else bias.chunk(3)
    return [linear(*each) for each in zip(inputs, weights, biases, strict=True)]


def _heads(x: Tensor, count: int) -> Tensor:
    """(N, length, features) as (N, heads, length, features of one head)."""
    return x.unflatten(-1, (count, x.shape[-1] // count)).transpose(1, 2)


def _additive(name: str, mask: Tensor, q: Tensor) -> Tensor:
    if mask.dtype is bool_:
        return q.new_zeros(()).where(~mask, -math.inf)
    if not mask.dtype.is_floating_point:
        raise AssertionError(f"attention: {name} must be bool or floating point, not {mask.dtype}")
    return mask.to(q.dtype)


def _merged_mask(attn_mask: Tensor | None, padding: Tensor | None, q: Tensor, sources: int) -> Tensor | None:
    """What to add to scores of shape (N, heads, targets, sources)."""
    samples, heads, targets, _ = q.shape
    if attn_mask is not None:
        allowed = (targets, sources), (samples * heads, targets, sources)
        if attn_mask.shape not in allowed:
            raise RuntimeError(
                f"attention: attn_mask is {tuple(attn_mask.shape)}, not {allowed[0]} or {allowed[1]}"
            )
        attn_mask = _additive("attn_mask", attn_mask, q)
        if attn_mask.ndim == 3:
            attn_mask = attn_mask.unflatten(0, (samples, heads))
    if padding is None:
        return attn_mask
    if padding.shape != (samples, sources):
        raise AssertionError(
            f"attention: key_padding_mask is {tuple(padding.shape)}, not {(samples, sources)}"
        )
    padding = _additive("key_padding_mask", padding, q).reshape(samples, 1, 1, sources)
    return padding if attn_mask is None else attn_mask + padding
