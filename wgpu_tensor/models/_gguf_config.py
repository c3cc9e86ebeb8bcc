"""Reads a model's settings from GGUF metadata as llama.cpp does, and refuses those it would get wrong."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from ..formats._gguf_header import Header
from ._config import Config, ExpertConfig, Settings
from ._rotary import Frequencies, RopeScaling, plain_frequencies, yarn_frequencies, yarn_magnitude
from ._sampling_defaults import read_gguf_sampling

ARCHITECTURE = "general.architecture"
ROPE_DIVISORS = ("rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight")
_FAMILIES = ("llama", "qwen2", "qwen3", "qwen3moe", "gemma3", "phi3")  # Mistral's files say "llama"
_GEMMA_27B_LAYERS = 62

# What other architectures use, each with the values at which it has no effect.
_NEUTRAL_VALUES: dict[str, tuple[object, ...]] = {
    "attention.causal": (True,),
    "attention.scale": (0,),
    "attention.clamp_kqv": (0,),
    "attention.max_alibi_bias": (0,),
    "attention.temperature_scale": (0,),
    "attn_logit_softcapping": (0,),
    "embedding_scale": (0, 1),
    "residual_scale": (0, 1),
    "logit_scale": (0, 1),
    "expert_weights_scale": (0, 1),
    "expert_weights_norm": (True,),
    "expert_gating_func": (0, 1),
    "expert_group_count": (0, 1),
    "expert_shared_count": (0,),
    "rope.scaling.alpha": (0,),
    "rope.global.freq_base": (),  # of Ollama's own Gemma files
}
# What llama.cpp's converter writes, but llama.cpp does not read, with the values that it uses instead.
_UNREAD_YARN = {"beta_fast": 32, "beta_slow": 1, "ext_factor": 1, "attn_factor": 1, "log_multiplier": 0}


def read_gguf_config(header: Header, file: str) -> Config:
    metadata, tensors = header
    family = metadata.get(ARCHITECTURE)
    settings = Settings({key: _for_all_layers(value) for key, value in metadata.items()}, file)
    if family not in _FAMILIES:
        settings.refuse(ARCHITECTURE, f"it must be {' or '.join(map(repr, _FAMILIES))}")
    is_gemma = family == "gemma3"

    hidden_size, layers = settings.size(f"{family}.embedding_length"), settings.size(f"{family}.block_count")
    heads, key_heads, head_dim = settings.heads(
        hidden_size, *(f"{family}.attention.{key}" for key in ("head_count", "head_count_kv", "key_length"))
    )
    context = settings.size(f"{family}.context_length")
    _refuse_variants(settings, family, head_dim)
    frequencies, scaling, scaled_context = _rope(settings, family, header, head_dim, context)
    window, full_layers = _window(settings, family, layers, context)
    local = plain_frequencies(settings.number(f"{family}.rope.freq_base_swa", 10_000), head_dim)

    embedding = tensors.get("token_embd.weight")
    if embedding is None or len(embedding.shape) != 2 or not embedding.shape[0]:
        raise ValueError(f"{file} lacks the matrix 'token_embd.weight', so it is not a whole model.")
    return Config(
        vocab_size=embedding.shape[0],
        hidden_size=hidden_size,
        intermediate_size=settings.size(f"{family}.feed_forward_length"),
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        head_dim=head_dim,
        max_position_embeddings=max(context, scaled_context),
        rms_norm_eps=settings.number(f"{family}.attention.layer_norm_rms_epsilon"),
        qkv_bias="blk.0.attn_q.bias" in tensors,
        output_bias="blk.0.attn_output.bias" in tensors,
        mlp_bias="blk.0.ffn_up.bias" in tensors,
        tie_word_embeddings="output.weight" not in tensors,
        rope_frequencies=tuple(frequencies.tolist()),
        rope_scaling=scaling,
        sliding_window=window,
        full_layers=full_layers,
        window_frequencies=tuple(local.tolist()) if window else None,
        # No key holds Gemma's scale, so llama.cpp tells the one model that differs by its depth.
        attention_scale=(hidden_size // heads) ** -0.5 if is_gemma and layers == _GEMMA_27B_LAYERS else None,
        head_norms=family in ("qwen3", "qwen3moe", "gemma3"),
        fused_qkv=family != "llama" and "blk.0.attn_qkv.weight" in tensors,
        fused_gate_up=family == "phi3",
        uses_gelu=is_gemma,
        is_gemma=is_gemma,
        logit_cap=settings.optional_number(f"{family}.final_logit_softcapping"),
        experts=_experts(settings, family) if family == "qwen3moe" else None,
        sampling=read_gguf_sampling(settings, context),
    )


def _for_all_layers(value: object) -> object:
    """A size may be stored once for each layer."""
    is_repeated = isinstance(value, list) and value and value.count(value[0]) == len(value)
    return value[0] if isinstance(value, list) and is_repeated else value


def _refuse_variants(settings: Settings, family: str, head_dim: int) -> None:
    for key, allowed in _NEUTRAL_VALUES.items():
        settings.allow_only(f"{family}.{key}", *allowed)
    for key in ("attention.value_length", "attention.key_length_swa", "attention.value_length_swa"):
        settings.allow_only(f"{family}.{key}", head_dim)
    settings.allow_only(f"{family}.rope.dimension_count_swa", head_dim)
    if family != "phi3":
        settings.allow_only(f"{family}.rope.dimension_count", head_dim)
    if family != "qwen3moe":
        settings.allow_only(f"{family}.expert_count", 0)
    if family == "gemma3":
        settings.allow_only(f"{family}.rope.scaling.attn_factor", 1)
    else:
        settings.allow_only(f"{family}.final_logit_softcapping", 0)


def _warn_unread(settings: Settings, key: str) -> None:
    warnings.warn(
        f"{settings.file}: as in llama.cpp, {key} = {settings.values[key]!r:.80} has no effect.", stacklevel=2
    )


def _window(settings: Settings, family: str, layers: int, context: int) -> tuple[int | None, Sequence[int]]:
    """The sliding window, and the layers that do not use it."""
    key = f"{family}.attention.sliding_window"
    window = settings.count(key, 0)
    if family != "gemma3" and 0 < window < context:
        _warn_unread(settings, key)
    if family != "gemma3" or not window:
        return None, ()
    pattern = settings.values.get(f"{key}_pattern", 6)
    if isinstance(pattern, list) and len(pattern) == layers:
        return window, tuple(index for index, slides in enumerate(pattern) if not slides)
    if isinstance(pattern, bool):  # such a list, with equal entries
        return window, range(0 if pattern else layers)
    period = settings.count(f"{key}_pattern", 6)
    return window, range(period - 1, layers, period) if period else ()


def _experts(settings: Settings, family: str) -> ExpertConfig:
    count, per_token = settings.experts(f"{family}.expert_count", f"{family}.expert_used_count")
    shared_size = settings.size(f"{family}.feed_forward_length") // per_token
    size = settings.size(f"{family}.expert_feed_forward_length", shared_size)
    return ExpertConfig(count, per_token, size, normalizes=True)


def _rope(
    settings: Settings, family: str, header: Header, head_dim: int, context: int
) -> tuple[Frequencies, RopeScaling, int]:
    """Also gives the context that the scaling is meant for."""
    rope = f"{family}.rope"
    channels = settings.size(f"{rope}.dimension_count", head_dim)
    if channels % 2 or channels > head_dim:
        settings.refuse(f"{rope}.dimension_count", f"it must be even, and at most {head_dim}")
    settings.allow_only(f"{rope}.scaling.type", "none", "linear", "yarn", "longrope")
    kind = settings.values.get(f"{rope}.scaling.type")
    key = f"{rope}.scaling.factor" if f"{rope}.scaling.factor" in settings.values else f"{rope}.scale_linear"
    factor = (kind != "none" and settings.optional_number(key)) or 1.0
    original = settings.count(f"{rope}.scaling.original_context_length", 0) or context
    magnitude = settings.number(f"{rope}.scaling.attn_factor", 1)
    theta = settings.number(f"{rope}.freq_base", 10_000)

    plain = plain_frequencies(theta, channels)
    frequencies, scaled_context = plain / factor, context
    if kind == "yarn":
        if theta <= 1:
            settings.refuse(f"{rope}.freq_base", "yarn needs it to exceed 1")
        for name, used in _UNREAD_YARN.items():
            if settings.values.get(f"{rope}.scaling.yarn_{name}", used) != used:
                _warn_unread(settings, f"{rope}.scaling.yarn_{name}")
        frequencies, scaled_context = yarn_frequencies(plain, theta, factor, original), int(original * factor)
        magnitude *= yarn_magnitude(factor)

    # Llama 3's scaling and longrope are stored as divisors, one for each frequency.
    fixed, short, long = (frequencies / _divisors(header, name, len(plain)) for name in ROPE_DIVISORS)
    if ROPE_DIVISORS[0] in header.tensors or header.tensors.keys().isdisjoint(ROPE_DIVISORS):
        return fixed, RopeScaling(magnitude), scaled_context
    # llama.cpp uses one set for a whole sequence.
    return short, RopeScaling(magnitude, original, tuple(long.tolist()), rereads=True), scaled_context


def _divisors(header: Header, name: str, count: int) -> Frequencies:
    stored = header.tensors.get(name)
    if stored is None:
        return np.ones(count, np.float32)
    is_vector = stored.shape == (count,) and stored.dtype.is_floating_point
    divisors = stored.load("cpu").float().numpy() if is_vector else np.zeros(1, np.float32)
    if not (divisors > 0).all():
        raise ValueError(f"{stored.source.name}: {name!r} must be {count} positive numbers.")
    return divisors
