"""Llama, and Qwen2, which differs only in its biases. Modules are named as in Hugging Face's checkpoints.

Weights keep the dtype or the packed blocks of their file, and activations are float32. Each weight is cast
right where it is used, which folds the cast into the kernel that reads it.

Shapes: B sequences of T tokens, C channels, H heads of D channels each.
"""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import wgpu_tensor as torch
from wgpu_tensor import Tensor, nn
from wgpu_tensor.nn import functional as F

from .._executors.registry import DeviceLike, executor_for
from ._checkpoints import Checkpoint, check_is_open, open_checkpoint
from ._config import Config
from ._generation import TokenStream, generate_batch
from ._linear import load_linear
from ._request import Request
from ._sampling import Sampling
from ._weights import Weights

__all__ = ["Llama"]

_LayerCache: TypeAlias = tuple[Tensor, Tensor]  # keys and values, each (B, key heads, slots, D)


class _RMSNorm(nn.Module):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.weight = weights.vector("weight", config.hidden_size)
        self.eps = config.rms_norm_eps

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], self.weight.to(x.dtype), self.eps)


class _Positions(NamedTuple):
    """Where the tokens stand, in the forms that every layer needs."""

    slots: Tensor  # (B or 1, 1, T, 1)
    cos: Tensor  # (B or 1, 1, T, 2, D/2)
    sin: Tensor  # the same, negated in the first half
    visible: Tensor | None  # (B or 1, 1, T, slots), if there is a cache

    def rotate(self, x: Tensor) -> Tensor:
        """Rotates each pair of channels (i, i + D/2) by its angle."""
        halves = x.unflatten(-1, (2, -1))  # (B, H, T, 2, D/2)
        return (halves * self.cos + halves.flip(-2) * self.sin).flatten(-2)


class _Attention(nn.Module):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.head_dim = config.head_dim
        query_size = config.num_attention_heads * config.head_dim
        key_size = config.num_key_value_heads * config.head_dim
        rotated = weights.rotated(config.head_dim)
        self.q_proj = load_linear(rotated / "q_proj", config.hidden_size, query_size, config.qkv_bias)
        self.k_proj = load_linear(rotated / "k_proj", config.hidden_size, key_size, config.qkv_bias)
        self.v_proj = load_linear(weights / "v_proj", config.hidden_size, key_size, config.qkv_bias)
        self.o_proj = load_linear(weights / "o_proj", query_size, config.hidden_size, config.output_bias)

    def forward(self, x: Tensor, positions: _Positions, cache: _LayerCache | None) -> Tensor:
        query = positions.rotate(self._split_heads(self.q_proj(x)))
        key = positions.rotate(self._split_heads(self.k_proj(x)))
        value = self._split_heads(self.v_proj(x))
        if cache is not None:
            key, value = (
                stored.scatter_(2, positions.slots.expand(new.shape), new.to(stored.dtype)).to(query.dtype)
                for stored, new in zip(cache, (key, value), strict=True)
            )
        mixed = F.scaled_dot_product_attention(
            query, key, value, positions.visible, is_causal=cache is None, enable_gqa=True
        )
        return self.o_proj(mixed.transpose(1, 2).flatten(2))

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (-1, self.head_dim)).transpose(1, 2)  # (B, H, T, D)


class _FeedForward(nn.Module):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        outer, inner = config.hidden_size, config.intermediate_size
        self.gate_proj = load_linear(weights / "gate_proj", outer, inner, config.mlp_bias)
        self.up_proj = load_linear(weights / "up_proj", outer, inner, config.mlp_bias)
        self.down_proj = load_linear(weights / "down_proj", inner, outer, config.mlp_bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class _Layer(nn.Module):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.self_attn = _Attention(config, weights / "self_attn")
        self.mlp = _FeedForward(config, weights / "mlp")
        self.input_layernorm = _RMSNorm(config, weights / "input_layernorm")
        self.post_attention_layernorm = _RMSNorm(config, weights / "post_attention_layernorm")

    def forward(self, x: Tensor, positions: _Positions, cache: _LayerCache | None) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), positions, cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class _Decoder(nn.Module):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.embed_tokens = load_linear(weights / "embed_tokens", config.hidden_size, config.vocab_size)
        self.layers = nn.ModuleList(
            _Layer(config, weights / "layers" / index) for index in range(config.num_hidden_layers)
        )
        self.norm = _RMSNorm(config, weights / "norm")
        # Not a buffer, which `half()` would round. The signs give a rotation's -sin and sin.
        signed = [[sign * each for each in config.rope_frequencies] for sign in (-1, 1)]
        self._frequencies = torch.tensor(signed, device=weights.device)

    def forward(
        self,
        ids: Tensor,
        slots: Tensor,
        cache: Sequence[_LayerCache] | None = None,
    ) -> Tensor:
        """`slots` (B or 1, T) are the positions of `ids` in their sequences, and so in the cache."""
        here = slots[:, None, :, None]
        angles = here.unsqueeze(-1) * self._frequencies.to(slots.device)
        visible = None
        if cache is not None:
            visible = torch.arange(cache[0][0].shape[2], device=slots.device) <= here
        positions = _Positions(here, angles.cos(), angles.sin(), visible)

        x = self.embed_tokens._look_up(ids)  # (B, T, C)
        for index, layer in enumerate(self.layers):
            x = layer(x, positions, None if cache is None else cache[index])
        return self.norm(x)


class Llama(nn.Module):
    """A Llama or Qwen2 language model. Make one with `from_pretrained`.

    >>> model = Llama.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    >>> list(model.generate([504, 3575, 282, 4649, 314], max_new_tokens=1))
    [7042]
    """

    def __init__(self, checkpoint: Checkpoint, device: DeviceLike = None) -> None:
        super().__init__()
        check_is_open(checkpoint, "Llama")
        self._config = config = checkpoint.config
        weights = checkpoint.weights(executor_for(device).device)
        self.model = _Decoder(config, weights / "model")
        if config.tie_word_embeddings and "lm_head.weight" not in weights:
            self.lm_head = self.model.embed_tokens
        else:
            self.lm_head = load_linear(weights / "lm_head", config.hidden_size, config.vocab_size)
        weights.check_all_taken()
        self.eval()

    @classmethod
    def from_pretrained(cls, model: str | os.PathLike[str], *, device: DeviceLike = None) -> Llama:
        """Loads a GGUF file, a folder, a name on the Hugging Face Hub or, in the browser, a URL."""
        return cls(open_checkpoint(model), device)

    @property
    def device(self) -> torch.device:
        """Where the weights are, and so where generating runs."""
        return self.model.norm.weight.device

    def forward(self, input_ids: Tensor) -> Tensor:
        """The float32 logits (B, T, vocabulary) for the token after each of `input_ids` (B, T)."""
        if input_ids.dim() != 2:
            raise ValueError(f"Llama: expected ids of shape (batch, length), not {tuple(input_ids.shape)}.")
        return self._logits(self.model(input_ids, torch.arange(input_ids.shape[1], device=self.device)[None]))

    def _logits(self, hidden: Tensor) -> Tensor:
        return self.lm_head(hidden)

    def generate(
        self,
        prompt: Sequence[int],
        *,
        max_new_tokens: int = 256,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop_tokens: Collection[int] = (),
    ) -> TokenStream:
        """The ids that follow `prompt`, one at a time, to a `for` or an `async for`.

        They end after one of `stop_tokens`, after `max_new_tokens`, or when the context is full.
        Temperature 0 takes the likeliest token. A higher one samples: from the `top_k` likeliest tokens, or
        all for 0, and of those from the fewest that make up a share of `top_p`. Without a `seed`, sampling
        uses the default generator.
        """
        sampling = self._sampling(temperature, top_k, top_p, min_p, repetition_penalty)
        return TokenStream(self, Request(self._config, prompt, max_new_tokens, sampling, seed, stop_tokens))

    def generate_batch(
        self,
        prompts: Sequence[Sequence[int]],
        *,
        max_new_tokens: int = 256,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | Sequence[int] | None = None,
        stop_tokens: Collection[int] = (),
    ) -> list[list[int]]:
        """What `generate` gives for each of `prompts`, whatever their lengths, with one step for them all.

        `seed` is one for all the prompts, or one for each.
        """
        sampling = self._sampling(temperature, top_k, top_p, min_p, repetition_penalty)
        seeds = list(seed) if isinstance(seed, Sequence) else [seed] * len(prompts)
        if len(seeds) != len(prompts):
            raise ValueError(f"There are {len(prompts)} prompts, but {len(seeds)} seeds.")
        requests: list[Request] = []
        for prompt, own_seed in zip(prompts, seeds, strict=True):
            try:
                requests.append(
                    Request(self._config, prompt, max_new_tokens, sampling, own_seed, stop_tokens)
                )
            except ValueError as error:
                error.add_note(f"In prompt {len(requests) + 1} of the batch.")
                raise
        return generate_batch(self, requests)

    def _sampling(
        self,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
    ) -> Sampling:
        """None stands for the model's own default."""
        given = {"top_k": top_k, "top_p": top_p, "min_p": min_p, "repetition_penalty": repetition_penalty}
        return Sampling(temperature, **{name: each for name, each in given.items() if each is not None})  # type: ignore[arg-type]

    def _empty_cache(self, sequences: int, slots: int) -> list[_LayerCache]:
        shape = (sequences, self._config.num_key_value_heads, slots, self._config.head_dim)
        # A GPU spends a long context's time on reading the cache. Float32 weights ask for exactness, though.
        is_exact = any(
            each.dim() == 2 and each.dtype is torch.float32 for each in self.model.layers.parameters()
        )
        executor = executor_for(self.device)
        is_cast_folded = 4 * math.prod(shape) <= executor.binding_bytes
        halves = executor.plans_for_hardware and is_cast_folded and not is_exact
        zeros = partial(
            torch.zeros, shape, dtype=torch.float16 if halves else torch.float32, device=self.device
        )
        return [(zeros(), zeros()) for _ in self.model.layers]
