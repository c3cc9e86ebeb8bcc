"""Reads a model's settings from GGUF metadata, and refuses every one that the model would get wrong."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..formats._gguf_header import Header
from ._config import Config, Settings, plain_frequencies

ARCHITECTURE = "general.architecture"
ROPE_DIVISORS = "rope_freqs.weight"


def read_gguf_config(header: Header, file: str) -> Config:
    metadata, tensors = header
    family = metadata.get(ARCHITECTURE)
    settings = Settings({key: _for_all_layers(value) for key, value in metadata.items()}, file)
    if family not in ("llama", "qwen2"):
        settings.refuse(ARCHITECTURE, "it must be 'llama' or 'qwen2'")

    hidden_size = settings.size(f"{family}.embedding_length")
    heads, key_heads, head_dim = settings.heads(
        hidden_size, *(f"{family}.attention.{key}" for key in ("head_count", "head_count_kv", "key_length"))
    )
    context = settings.size(f"{family}.context_length")
    settings.allow_only(f"{family}.attention.value_length", head_dim)
    settings.allow_only(f"{family}.rope.dimension_count", head_dim)
    settings.allow_only(f"{family}.attention.sliding_window", 0, context)
    settings.allow_only(f"{family}.attention.causal", True)
    settings.allow_only(f"{family}.attention.scale", 0)
    settings.allow_only(f"{family}.expert_count", 0)

    embedding = tensors.get("token_embd.weight")
    if embedding is None or len(embedding.shape) != 2 or not embedding.shape[0]:
        raise ValueError(f"{file} lacks the matrix 'token_embd.weight', so it is not a whole model.")
    return Config(
        vocab_size=embedding.shape[0],
        hidden_size=hidden_size,
        intermediate_size=settings.size(f"{family}.feed_forward_length"),
        num_hidden_layers=settings.size(f"{family}.block_count"),
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        head_dim=head_dim,
        max_position_embeddings=context,
        rms_norm_eps=settings.number(f"{family}.attention.layer_norm_rms_epsilon"),
        qkv_bias="blk.0.attn_q.bias" in tensors,
        output_bias="blk.0.attn_output.bias" in tensors,
        mlp_bias="blk.0.ffn_up.bias" in tensors,
        tie_word_embeddings="output.weight" not in tensors,
        rope_frequencies=tuple(_rope_frequencies(settings, f"{family}.rope", header, head_dim).tolist()),
    )


def _for_all_layers(value: object) -> object:
    """A size may be stored once for each layer."""
    is_repeated = isinstance(value, list) and value and value.count(value[0]) == len(value)
    return value[0] if isinstance(value, list) and is_repeated else value


def _rope_frequencies(
    settings: Settings, rope: str, header: Header, head_dim: int
) -> NDArray[np.floating[Any]]:
    frequencies = plain_frequencies(settings.number(f"{rope}.freq_base", 10_000), head_dim)
    settings.allow_only(f"{rope}.scaling.type", "none", "linear")
    settings.allow_only(f"{rope}.scaling.attn_factor", 1.0)
    factor = (
        f"{rope}.scaling.factor" if f"{rope}.scaling.factor" in settings.values else f"{rope}.scale_linear"
    )
    if settings.values.get(factor) and settings.values.get(f"{rope}.scaling.type") != "none":
        frequencies = frequencies / settings.number(factor)

    # Llama 3's RoPE scaling is stored as a divisor for each frequency.
    if stored := header.tensors.get(ROPE_DIVISORS):
        is_vector = stored.shape == frequencies.shape and stored.dtype.is_floating_point
        divisors = stored.load("cpu").float().numpy() if is_vector else np.zeros(1, np.float32)
        if not (divisors > 0).all():
            raise ValueError(f"{settings.file}: {ROPE_DIVISORS!r} must be {head_dim // 2} positive numbers.")
        frequencies = frequencies / divisors
    return frequencies
