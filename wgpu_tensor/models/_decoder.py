"""The one decoder of every family, as its `Config` shapes it. Modules are named as in transformers.

Weights keep the dtype or the packed blocks of their file, and activations are float32. Each weight is cast
right where it is used, which folds the cast into the kernel that reads it. The class attributes are
Llama's values, for the pickles that lack them.

Shapes: B sequences of T tokens, C channels, H heads of D channels each, of which R are rotated.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import wgpu_tensor as torch
from wgpu_tensor import Tensor, nn
from wgpu_tensor.nn import functional as F

from .._capture.tracing import compile_ahead
from ._cache import LayerCache, empty_cache
from ._config import Config
from ._experts import _MixtureOfExperts
from ._linear import activated, load_linear
from ._rotary import UNSCALED
from ._weights import Weights

_USUAL_SLOTS = 512


class _RMSNorm(nn.Module):
    def __init__(self, weight: nn.Parameter, eps: float) -> None:
        super().__init__()
        self.weight = weight
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], self.weight.to(x.dtype), self.eps)


class _GemmaNorm(_RMSNorm):
    """Gemma multiplies by 1 + w. `weight` is that sum, so no step adds it, and a `state_dict` has w."""

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[f"{prefix}weight"] = destination[f"{prefix}weight"] - 1

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> None:
        if torch.is_tensor(stored := state_dict.get(f"{prefix}weight")):
            state_dict = {**state_dict, f"{prefix}weight": stored.float() + 1}
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def _load_norm(config: Config, weights: Weights, size: int) -> _RMSNorm:
    if config.is_gemma:
        return _GemmaNorm(weights.one_plus("weight", size), config.rms_norm_eps)
    return _RMSNorm(weights.parameter("weight", size), config.rms_norm_eps)


class _Positions(NamedTuple):
    """Where the tokens stand, in the forms that every layer needs."""

    slots: Tensor  # (B or 1, 1, T, 1)
    cos: Tensor  # (B or 1, 1, T, 2, R/2)
    sin: Tensor  # the same, negated in the first half
    visible: Tensor | None  # (B or 1, 1, T, keys), unless attention is plainly causal

    def rotate(self, x: Tensor) -> Tensor:
        """Rotates each pair of channels (i, i + R/2) by its angle."""
        rotated = 2 * self.cos.shape[-1]
        if rotated < x.shape[-1]:
            return torch.cat([self.rotate(x[..., :rotated]), x[..., rotated:]], -1)
        halves = x.unflatten(-1, (2, -1))  # (B, H, T, 2, R/2)
        return (halves * self.cos + halves.flip(-2) * self.sin).flatten(-2)


class _Attention(nn.Module):
    _fused_sizes: tuple[int, int, int] | None = None
    _has_norms = False
    _scale: float | None = None

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.head_dim = config.head_dim
        self._has_norms, self._scale = config.head_norms, config.attention_scale
        width = config.hidden_size
        query_size = config.num_attention_heads * config.head_dim
        key_size = config.num_key_value_heads * config.head_dim
        if config.fused_qkv:
            self._fused_sizes = query_size, key_size, key_size
            self.qkv_proj = load_linear(weights / "qkv_proj", width, sum(self._fused_sizes))
        else:
            rotated = weights.rotated(config.head_dim)
            self.q_proj = load_linear(rotated / "q_proj", width, query_size, config.qkv_bias)
            self.k_proj = load_linear(rotated / "k_proj", width, key_size, config.qkv_bias)
            self.v_proj = load_linear(weights / "v_proj", width, key_size, config.qkv_bias)
        self.o_proj = load_linear(weights / "o_proj", query_size, width, config.output_bias)
        if config.head_norms:
            self.q_norm = _load_norm(config, weights / "q_norm", config.head_dim)
            self.k_norm = _load_norm(config, weights / "k_norm", config.head_dim)

    def forward(self, x: Tensor, positions: _Positions, cache: LayerCache | None) -> Tensor:
        if self._fused_sizes:
            projected = self.qkv_proj(x).split(self._fused_sizes, -1)
        else:
            projected = self.q_proj(x), self.k_proj(x), self.v_proj(x)
        query, key, value = (each.unflatten(-1, (-1, self.head_dim)) for each in projected)  # (B, T, H, D)
        del projected  # what is still held at a flush has to be stored
        if self._has_norms:
            query, key = self.q_norm(query), self.k_norm(key)
        query, key = positions.rotate(query.transpose(1, 2)), positions.rotate(key.transpose(1, 2))
        value = value.transpose(1, 2)  # (B, H, T, D)
        if cache is not None:
            key, value = (
                stored.scatter_(2, positions.slots.expand(new.shape), new.to(stored.dtype)).to(query.dtype)
                for stored, new in zip(cache, (key, value), strict=True)
            )
        visible = positions.visible
        mixed = F.scaled_dot_product_attention(
            query, key, value, visible, is_causal=visible is None, scale=self._scale, enable_gqa=True
        )
        return self.o_proj(mixed.transpose(1, 2).flatten(2))


class _FeedForward(nn.Module):
    _is_fused = False
    _uses_gelu = False

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self._is_fused, self._uses_gelu = config.fused_gate_up, config.uses_gelu
        outer, inner = config.hidden_size, config.intermediate_size
        if self._is_fused:
            self.gate_up_proj = load_linear(weights / "gate_up_proj", outer, 2 * inner)
        else:
            self.gate_proj = load_linear(weights / "gate_proj", outer, inner, config.mlp_bias)
            self.up_proj = load_linear(weights / "up_proj", outer, inner, config.mlp_bias)
        self.down_proj = load_linear(weights / "down_proj", inner, outer, config.mlp_bias)

    def forward(self, x: Tensor) -> Tensor:
        if self._is_fused:
            gate, up = self.gate_up_proj(x).chunk(2, -1)
            return self.down_proj(activated(gate, self._uses_gelu) * up)
        return self.down_proj(activated(self.gate_proj(x), self._uses_gelu) * self.up_proj(x))


class _Layer(nn.Module):
    _norms_outputs = False

    def __init__(self, config: Config, weights: Weights, index: int) -> None:
        super().__init__()
        self._norms_outputs = config.is_gemma
        self.self_attn = _Attention(config, weights / "self_attn")
        experts = config.experts
        if experts and (index + 1) % experts.layer_step == 0 and index not in experts.dense_layers:
            self.mlp: nn.Module = _MixtureOfExperts(config, experts, weights / "mlp")
        else:
            self.mlp = _FeedForward(config, weights / "mlp")
        norms = ["input", "post_attention", *["pre_feedforward", "post_feedforward"] * config.is_gemma]
        for name in (f"{each}_layernorm" for each in norms):
            self.add_module(name, _load_norm(config, weights / name, config.hidden_size))

    def forward(self, x: Tensor, positions: _Positions, cache: LayerCache | None) -> Tensor:
        if self._norms_outputs:
            x = x + self.post_attention_layernorm(self.self_attn(self.input_layernorm(x), positions, cache))
            return x + self.post_feedforward_layernorm(self.mlp(self.pre_feedforward_layernorm(x)))
        x = x + self.self_attn(self.input_layernorm(x), positions, cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class _Decoder(nn.Module):
    _scaling = UNSCALED
    _window: int | None = None
    _window_frequencies: Tensor | None = None
    _embedding_scale: float | None = None

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.embed_tokens = load_linear(weights / "embed_tokens", config.hidden_size, config.vocab_size)
        self.layers, kinds = nn.ModuleList(), set()
        for index in range(config.num_hidden_layers):
            self.layers.append(layer := _Layer(config, weights / "layers" / index, index))
            kind = tuple((each.shape, each.dtype) for each in (*layer.parameters(), *layer.buffers()))
            if kind not in kinds:  # its shaders compile while the other layers upload
                kinds.add(kind)
                compile_ahead(partial(_sample_step, layer, config, weights.device), weights.device)
        self.norm = _load_norm(config, weights / "norm", config.hidden_size)
        self._scaling = config.rope_scaling
        self._window, self._full_layers = config.sliding_window, config.full_layers
        self._embedding_scale = math.sqrt(config.hidden_size) if config.is_gemma else None
        # Not buffers, which `half()` would round.
        self._frequencies = _signed(config.rope_frequencies, weights.device)
        if config.window_frequencies:
            self._window_frequencies = _signed(config.window_frequencies, weights.device)
        if self._scaling.long_frequencies:
            self._long_frequencies = _signed(self._scaling.long_frequencies, weights.device)

    def forward(
        self,
        ids: Tensor,
        slots: Tensor,
        cache: Sequence[LayerCache] | None = None,
        prompt_length: int | None = None,
    ) -> Tensor:
        """`slots` (B or 1, T) are the positions of `ids` in their sequences, and so in the cache.

        Some frequencies depend on a sequence's length, which is taken to end with `ids`. Given a
        `prompt_length`, each token has the frequencies that it would get in generating from such a prompt.
        """
        here = slots[:, None, :, None]
        keys = (
            slots[:, None, None] if cache is None else torch.arange(cache[0][0].shape[2], device=slots.device)
        )
        visible = None if cache is None else keys <= here
        frequencies = self._frequencies_at(here, prompt_length)
        full = sliding = _Positions(here, *_rotation(here, frequencies, self._scaling.magnitude), visible)
        if self._window_frequencies is not None:
            sliding = _Positions(here, *_rotation(here, self._window_frequencies.to(here.device)), visible)
        if self._window is not None and keys.shape[-1] > self._window:
            sliding = sliding._replace(visible=(keys <= here) & (keys > here - self._window))

        x = self.embed_tokens._look_up(ids)  # (B, T, C)
        if self._embedding_scale is not None:
            x = x * self._embedding_scale
        for index, layer in enumerate(self.layers):
            is_sliding = self._window is not None and index not in self._full_layers
            x = layer(x, sliding if is_sliding else full, None if cache is None else cache[index])
        return self.norm(x)

    def _frequencies_at(self, here: Tensor, prompt_length: int | None) -> Tensor:
        """Chosen on the device and for each sequence, so that one recorded step serves all lengths."""
        frequencies, original = self._frequencies.to(here.device), self._scaling.original_context
        if original is None:
            return frequencies
        last = here.amax(2, keepdim=True) if prompt_length is None else here.clamp(min=prompt_length - 1)
        excess = (last + 1 - original).clamp(min=0).unsqueeze(-1)
        if self._scaling.dynamic_factor is None:
            return self._long_frequencies.to(here.device).where(excess > 0, frequencies)
        # The base grows so that the lowest frequency is divided by `stretch`, and the highest is kept.
        stretch = 1 + excess * (self._scaling.dynamic_factor / original)
        pairs = frequencies.shape[-1]
        return frequencies / stretch ** (torch.arange(pairs, device=here.device) / max(pairs - 1, 1))


def _sample_step(layer: _Layer, config: Config, device: torch.device) -> Any:
    empty = partial(torch.empty, device=device)
    rotation = [empty(1, 1, 1, 2, len(config.rope_frequencies)) for _ in range(2)]
    slots, visible = empty(1, 1, 1, 1, dtype=torch.int64), empty(1, 1, 1, _USUAL_SLOTS, dtype=torch.bool)
    (cache,) = empty_cache(config, [layer], device, 1, _USUAL_SLOTS)
    return layer(
        empty(1, 1, config.hidden_size), _Positions(slots, rotation[0], rotation[1], visible), cache
    ), cache


def _signed(frequencies: Sequence[float], device: torch.device) -> Tensor:
    """The signs give a rotation's -sin and sin."""
    return torch.tensor([[sign * each for each in frequencies] for sign in (-1, 1)], device=device)


def _rotation(here: Tensor, frequencies: Tensor, magnitude: float = 1.0) -> tuple[Tensor, Tensor]:
    angles = here.unsqueeze(-1) * frequencies
    if magnitude == 1:
        return angles.cos(), angles.sin()
    return angles.cos() * magnitude, angles.sin() * magnitude
