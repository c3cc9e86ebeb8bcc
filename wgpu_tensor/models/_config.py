"""Reads a Llama or Qwen2 `config.json`, and refuses every setting that the model would get wrong."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._runtime.sources import ByteSource
from ..formats._text import is_count, read_json

_ARCHITECTURES = {"llama": "LlamaForCausalLM", "qwen2": "Qwen2ForCausalLM"}
_DEFAULT_CONTEXTS = {"llama": 2048, "qwen2": 32768}
_LARGEST_HEAD = 256  # of the attention kernels


@dataclass(frozen=True)
class Config:
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    max_position_embeddings: int
    rms_norm_eps: float
    qkv_bias: bool
    output_bias: bool
    mlp_bias: bool
    tie_word_embeddings: bool
    rope_frequencies: tuple[float, ...]  # radians per position, for each pair of a head's channels


class Settings:
    """A JSON object or GGUF metadata, whose values are checked as they are taken. Null counts as absent."""

    def __init__(self, values: dict[str, Any], file: str) -> None:
        self.values = {key: value for key, value in values.items() if value is not None}
        self.file = file

    def refuse(self, key: str, reason: str) -> NoReturn:
        problem = f"{key} = {self.values[key]!r:.80}" if key in self.values else f"a missing {key}"
        raise ValueError(f"{self.file}: {problem} is not supported: {reason}.")

    def size(self, key: str, default: int | None = None) -> int:
        value = self.values.get(key, default)
        if not is_count(value) or value == 0:
            self.refuse(key, "it must be a positive whole number")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        value = self.values.get(key, default)
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e38:
            self.refuse(key, "it must be a positive number")
        return float(value)

    def flag(self, key: str) -> bool:
        value = self.values.get(key, False)
        if not isinstance(value, bool):
            self.refuse(key, "it must be true or false")
        return value

    def allow_only(self, key: str, *allowed: object) -> None:
        if key in self.values and self.values[key] not in allowed:
            self.refuse(key, f"it must be {' or '.join(map(repr, allowed)) or 'absent'}")

    def heads(self, hidden_size: int, count: str, key_count: str, size: str) -> tuple[int, int, int]:
        """The numbers of query heads and of key heads, and a head's size, from the keys that hold them."""
        heads = self.size(count)
        key_heads = self.size(key_count, heads)
        if heads % key_heads:
            self.refuse(key_count, f"it must divide {count}, {heads}")
        head_dim = self.values.setdefault(size, hidden_size // heads)
        if self.size(size) % 2 or head_dim > _LARGEST_HEAD:
            self.refuse(size, f"it must be even, and at most {_LARGEST_HEAD}")
        return heads, key_heads, head_dim


def read_config(source: ByteSource) -> Config:
    settings = Settings(read_json(source), source.name)
    family = _family(settings)
    _refuse_variants(settings, family)

    hidden_size = settings.size("hidden_size")
    heads, key_heads, head_dim = settings.heads(
        hidden_size, "num_attention_heads", "num_key_value_heads", "head_dim"
    )
    context = settings.size("max_position_embeddings", _DEFAULT_CONTEXTS[family])
    return Config(
        vocab_size=settings.size("vocab_size"),
        hidden_size=hidden_size,
        intermediate_size=settings.size("intermediate_size"),
        num_hidden_layers=settings.size("num_hidden_layers"),
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        head_dim=head_dim,
        max_position_embeddings=context,
        rms_norm_eps=settings.number("rms_norm_eps", 1e-6),
        qkv_bias=family == "qwen2" or settings.flag("attention_bias"),
        output_bias=family == "llama" and settings.flag("attention_bias"),
        mlp_bias=family == "llama" and settings.flag("mlp_bias"),
        tie_word_embeddings=settings.flag("tie_word_embeddings"),
        rope_frequencies=tuple(_rope_frequencies(settings, head_dim, context).tolist()),
    )


def _family(settings: Settings) -> str:
    family = settings.values.get("model_type")
    if not isinstance(family, str) or family not in _ARCHITECTURES:
        names = settings.values.get("architectures", [])
        raise ValueError(
            f"{settings.file}: unknown architecture {names!r}, of model_type {family!r}. "
            f"Supported: {', '.join(_ARCHITECTURES.values())}."
        )
    # The first converted Llama checkpoints use the second spelling.
    settings.allow_only("architectures", [_ARCHITECTURES[family]], ["LLaMAForCausalLM"])
    return family


def _refuse_variants(settings: Settings, family: str) -> None:
    if "quantization_config" in settings.values:
        raise ValueError(f"{settings.file}: quantization_config is not supported. Use the unquantized model.")
    settings.allow_only("hidden_act", "silu", "swish")
    settings.allow_only("is_causal", True)
    settings.allow_only("rope_interleaved", False)
    settings.allow_only("use_sliding_window", False)
    if family != "qwen2":  # which names a window even while it is switched off
        settings.allow_only("sliding_window")
    layer_types = settings.values.get("layer_types", [])
    if not isinstance(layer_types, list) or any(each != "full_attention" for each in layer_types):
        settings.refuse("layer_types", "every layer must be 'full_attention'")


def plain_frequencies(theta: float, head_dim: int) -> NDArray[np.floating[Any]]:
    # In float32, as the models were trained: a position multiplies any difference.
    exponents = np.arange(0, head_dim, 2, dtype=np.float32) / head_dim
    return 1 / (theta ** exponents.astype(np.float64)).astype(np.float32)


def _rope_frequencies(settings: Settings, head_dim: int, context: int) -> NDArray[np.floating[Any]]:
    # Since version 5, transformers writes all of these into `rope_parameters`.
    key = "rope_scaling" if settings.values.get("rope_scaling") else "rope_parameters"
    nested = settings.values.get(key, {})
    if not isinstance(nested, dict) or any(isinstance(value, dict) for value in nested.values()):
        settings.refuse(key, "it must be one object for all layers")
    rope = Settings(settings.values | Settings(nested, settings.file).values, settings.file)
    kind = "rope_type" if "rope_type" in rope.values else "type"
    rope.allow_only(kind, "default", "linear", "llama3")
    rope.allow_only("partial_rotary_factor", 1.0)

    frequencies = plain_frequencies(rope.number("rope_theta", 10_000), head_dim)
    if rope.values.get(kind) == "linear":
        return frequencies / rope.number("factor")
    if rope.values.get(kind) == "llama3":
        # High frequencies are kept, low ones are divided by `factor`, and those between are interpolated.
        low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
        if high <= low:
            rope.refuse("high_freq_factor", f"it must exceed low_freq_factor, {low}")
        rotations = frequencies * rope.size("original_max_position_embeddings", context) / math.tau
        kept = np.clip((rotations - low) / (high - low), 0, 1)
        return frequencies * (kept + (1 - kept) / rope.number("factor"))
    return frequencies
