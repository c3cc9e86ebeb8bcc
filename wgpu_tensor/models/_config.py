"""The configuration that shapes the decoder, and the checks with which it is read from a file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from ..formats._text import is_count
from ._rotary import UNSCALED, RopeScaling

_LARGEST_HEAD = 256  # of the attention kernels


@dataclass(frozen=True)
class ExpertConfig:
    count: int
    per_token: int
    intermediate_size: int
    normalizes: bool  # whether the shares of a token's experts add up to 1
    layer_step: int = 1  # every nth layer has experts
    dense_layers: tuple[int, ...] = ()  # but for these


@dataclass(frozen=True)
class SamplingDefaults:
    """A setting that cannot be honoured has a message, which is raised only where it would matter."""

    options: tuple[tuple[str, float | str], ...] = ()  # by `Sampling`'s names; text is a message
    refusal: str | None = None
    sampling_refusal: str | None = None  # for temperatures above 0


@dataclass(frozen=True)
class Config:
    """The defaults are Llama's, and so also serve pickles that lack a field."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    max_position_embeddings: int  # the context, as rotary scaling extends it
    rms_norm_eps: float
    qkv_bias: bool
    output_bias: bool
    mlp_bias: bool
    tie_word_embeddings: bool
    rope_frequencies: tuple[float, ...]  # radians per position, for each pair of channels that is rotated
    rope_scaling: RopeScaling = UNSCALED
    sliding_window: int | None = None  # how many keys a query sees, its own included
    full_layers: Sequence[int] = ()  # those without the window
    window_frequencies: tuple[float, ...] | None = None  # if layers with the window have their own
    attention_scale: float | None = None
    head_norms: bool = False  # of each query and key
    fused_qkv: bool = False
    fused_gate_up: bool = False
    uses_gelu: bool = False
    is_gemma: bool = (
        False  # scaled embeddings, norms that multiply by 1 + weight, and a norm after each block
    )
    logit_cap: float | None = None
    experts: ExpertConfig | None = None
    sampling: SamplingDefaults = SamplingDefaults()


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

    def count(self, key: str, default: int | None = None) -> int:
        value = self.values.get(key, default)
        if not is_count(value):
            self.refuse(key, "it must be 0 or a positive whole number")
        return value

    def optional_number(self, key: str) -> float | None:
        """Zero switches it off, as absence does."""
        return self.number(key) if self.values.get(key) else None

    def nested(self, key: str) -> dict[str, Any]:
        value = self.values.get(key, {})
        if not isinstance(value, dict):
            self.refuse(key, "it must be an object")
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.values.get(key, default)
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

    def experts(self, count: str, chosen: str) -> tuple[int, int]:
        """How many experts a layer has, and how many of them a token meets."""
        if self.size(chosen) > self.size(count):
            self.refuse(chosen, f"it must not exceed {count}, {self.size(count)}")
        return self.size(count), self.size(chosen)
