"""Reads `config.json` as transformers does, and refuses every setting that the model would get wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._runtime.sources import ByteSource
from ..formats._text import is_count, read_json
from ._config import Config, ExpertConfig, Settings
from ._rotary import (
    UNSCALED,
    Frequencies,
    RopeScaling,
    llama3_frequencies,
    plain_frequencies,
    yarn_frequencies,
    yarn_magnitude,
)

_CONTEXT = "max_position_embeddings"
_ORIGINAL_CONTEXT = "original_max_position_embeddings"
_FULL, _SLIDING = "full_attention", "sliding_attention"
_FIXED_KINDS = ("default", "linear", "llama3")  # which only give frequencies

_QWEN = {_CONTEXT: 32768, "sliding_window": 4096, "max_window_layers": 28}
# Multimodal checkpoints leave out all that has its default.
_GEMMA = {
    _CONTEXT: 131072,
    "vocab_size": 262208,
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 26,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
    "hidden_activation": "gelu_pytorch_tanh",
    "tie_word_embeddings": True,
}
# By `model_type`: the architecture, and transformers' values for absent keys.
_FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("LlamaForCausalLM", {_CONTEXT: 2048}),
    "mistral": ("MistralForCausalLM", {_CONTEXT: 131072, "sliding_window": 4096, "num_key_value_heads": 8}),
    "qwen2": ("Qwen2ForCausalLM", _QWEN),
    "qwen3": ("Qwen3ForCausalLM", _QWEN | {"head_dim": 128}),
    "qwen3_moe": ("Qwen3MoeForCausalLM", _QWEN | {"num_key_value_heads": 4, "num_experts_per_tok": 8}),
    "gemma3_text": ("Gemma3ForCausalLM", _GEMMA),
    "gemma3": ("Gemma3ForConditionalGeneration", _GEMMA),
    "phi3": ("Phi3ForCausalLM", {_CONTEXT: 4096, _ORIGINAL_CONTEXT: 4096, "rms_norm_eps": 1e-5}),
}


class _Rope(NamedTuple):
    frequencies: Frequencies
    scaling: RopeScaling = UNSCALED
    context: int = 0  # that the scaling is meant for


def read_config(source: ByteSource) -> Config:
    family, settings = _text_settings(read_json(source), source.name)
    is_gemma, is_phi = family == "gemma3_text", family == "phi3"
    activation = "hidden_activation" if is_gemma else "hidden_act"
    settings.allow_only(activation, "silu", "swish", "gelu_pytorch_tanh")
    _refuse_variants(settings)

    hidden_size, layers = settings.size("hidden_size"), settings.size("num_hidden_layers")
    heads, key_heads, head_dim = settings.heads(
        hidden_size, "num_attention_heads", "num_key_value_heads", "head_dim"
    )
    window, full_layers = _window(settings, family, layers)
    rope, window_rope = _gemma_ropes(settings) if is_gemma else (_rope(settings, is_phi), None)
    has_bias = family not in ("mistral", "qwen2", "phi3") and settings.flag("attention_bias")
    return Config(
        vocab_size=settings.size("vocab_size"),
        hidden_size=hidden_size,
        intermediate_size=settings.size("intermediate_size"),
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        head_dim=head_dim,
        max_position_embeddings=max(settings.size(_CONTEXT), rope.context),
        rms_norm_eps=settings.number("rms_norm_eps", 1e-6),
        qkv_bias=has_bias or family == "qwen2",
        output_bias=has_bias,
        mlp_bias=family == "llama" and settings.flag("mlp_bias"),
        tie_word_embeddings=settings.flag("tie_word_embeddings"),
        rope_frequencies=tuple(rope.frequencies.tolist()),
        rope_scaling=rope.scaling,
        sliding_window=window,
        full_layers=full_layers,
        window_frequencies=tuple(window_rope.frequencies.tolist()) if window_rope else None,
        attention_scale=settings.number("query_pre_attn_scalar") ** -0.5 if is_gemma else None,
        head_norms=is_gemma or family.startswith("qwen3"),
        fused_qkv=is_phi,
        fused_gate_up=is_phi,
        uses_gelu=settings.values.get(activation) == "gelu_pytorch_tanh",
        is_gemma=is_gemma,
        logit_cap=settings.optional_number("final_logit_softcapping") if is_gemma else None,
        experts=_experts(settings) if family == "qwen3_moe" else None,
    )


def _text_settings(values: dict[str, Any], file: str) -> tuple[str, Settings]:
    """The family and the settings of the language model, which may be part of a multimodal one."""
    family = values.get("model_type")
    if not isinstance(family, str) or family not in _FAMILIES:
        raise ValueError(
            f"{file}: unknown architecture {values.get('architectures') or []!r}, of model_type {family!r}. "
            f"Supported: {', '.join(name for name, _ in _FAMILIES.values())}."
        )
    architecture, defaults = _FAMILIES[family]
    settings = Settings(defaults | values, file)
    # The first converted Llama checkpoints use another spelling.
    settings.allow_only("architectures", [architecture], *[["LLaMAForCausalLM"]] * (family == "llama"))
    if "quantization_config" in settings.values:
        raise ValueError(f"{file}: quantization_config is not supported. Use the unquantized model.")
    if family != "gemma3":
        return family, settings
    text = Settings(defaults | settings.nested("text_config"), file)
    text.allow_only("model_type", "gemma3_text")
    text.allow_only("final_logit_softcapping")  # which transformers applies only without the vision part
    return "gemma3_text", text


def _refuse_variants(settings: Settings) -> None:
    settings.allow_only("is_causal", True)
    settings.allow_only("use_bidirectional_attention", False)
    settings.allow_only("rope_interleaved", False)
    settings.allow_only("per_layer_config", {})
    for key in ("attn_logit_softcapping", "attention_chunk_size", "kv_sharing_modes"):
        settings.allow_only(key)


def _window(settings: Settings, family: str, layers: int) -> tuple[int | None, Sequence[int]]:
    """The sliding window, and the layers that do not use it."""
    is_qwen = family.startswith("qwen")
    is_used = settings.flag("use_sliding_window") if is_qwen else family != "llama"
    is_named = "sliding_window" in settings.values or family == "gemma3_text"
    window = settings.size("sliding_window") if is_used and is_named else None
    can_alternate = family not in ("qwen3_moe", "phi3")
    if "layer_types" in settings.values:
        types = settings.values["layer_types"]
        allowed = [_FULL] if not window else [_FULL, _SLIDING] if can_alternate else [_SLIDING]
        if not isinstance(types, list) or any(each not in allowed for each in types):
            settings.refuse("layer_types", f"every layer must be {' or '.join(map(repr, allowed))}")
        if window and len(types) < layers:
            settings.refuse("layer_types", f"it must have an entry for each of the {layers} layers")
        return window, tuple(index for index, each in enumerate(types) if each == _FULL)
    if family == "gemma3_text":
        period = settings.size("sliding_window_pattern", 6)
        return window, range(period - 1, layers, period)
    return window, range(settings.count("max_window_layers")) if window and is_qwen and can_alternate else ()


def _experts(settings: Settings) -> ExpertConfig | None:
    key = "num_local_experts" if "num_local_experts" in settings.values else "num_experts"
    if settings.values.setdefault(key, 128) == 0:
        return None
    dense_layers = settings.values.get("mlp_only_layers", [])
    if not isinstance(dense_layers, list) or not all(map(is_count, dense_layers)):
        settings.refuse("mlp_only_layers", "it must be a list of layers' numbers")
    return ExpertConfig(
        *settings.experts(key, "num_experts_per_tok"),
        intermediate_size=settings.size("moe_intermediate_size", 768),
        normalizes=settings.flag("norm_topk_prob"),
        layer_step=settings.size("decoder_sparse_step", 1),
        dense_layers=tuple(dense_layers),
    )


def _rope(settings: Settings, is_phi: bool) -> _Rope:
    # Since version 5, transformers writes all of these into `rope_parameters`.
    key = "rope_scaling" if settings.values.get("rope_scaling") else "rope_parameters"
    if any(isinstance(value, dict) for value in settings.nested(key).values()):
        settings.refuse(key, "it must be one object for all layers")
    rope, kind = _rope_settings(settings, settings.nested(key), settings.number("rope_theta", 10_000))
    if _ORIGINAL_CONTEXT in settings.values:
        rope.values[_ORIGINAL_CONTEXT] = settings.values[_ORIGINAL_CONTEXT]
    if is_phi:
        rope.allow_only(kind, "default", "longrope", "su", "yarn")
        if rope.values[kind] != "default":  # the other two are its earlier names
            rope.values[kind] = "longrope"
    return _scaled(rope, kind, is_phi)


def _gemma_ropes(settings: Settings) -> tuple[_Rope, _Rope]:
    """Those of the layers without the window, and with it."""
    by_type = Settings(settings.nested("rope_parameters"), settings.file)
    if by_type.values.keys() - {_FULL, _SLIDING}:
        settings.refuse("rope_parameters", f"its keys must be {_FULL!r} and {_SLIDING!r}")
    full = by_type.nested(_FULL) | settings.nested("rope_scaling")
    local, kind = _rope_settings(
        settings, by_type.nested(_SLIDING), settings.number("rope_local_base_freq", 10_000)
    )
    local.allow_only(kind, *_FIXED_KINDS)
    return _scaled(*_rope_settings(settings, full, settings.number("rope_theta", 1e6))), _scaled(local, kind)


def _rope_settings(settings: Settings, own: dict[str, Any], theta: float) -> tuple[Settings, str]:
    """Adds what the model's settings supply. Also gives the key that names the kind of scaling."""
    shared = {key: settings.values.get(key) for key in ("head_dim", _CONTEXT, "partial_rotary_factor")}
    defaults = {"rope_theta": theta, "type": "default", _ORIGINAL_CONTEXT: settings.size(_CONTEXT)}
    rope = Settings(defaults | shared | Settings(own, settings.file).values, settings.file)
    return rope, "rope_type" if "rope_type" in rope.values else "type"


def _scaled(rope: Settings, kind: str, is_phi: bool = False) -> _Rope:
    rope.allow_only(kind, *_FIXED_KINDS, "yarn", "longrope", "dynamic")
    if not is_phi:
        rope.allow_only("partial_rotary_factor", 1.0)
    channels = int(rope.size("head_dim") * rope.number("partial_rotary_factor", 1))
    if channels % 2 or not 0 < channels <= rope.size("head_dim"):
        rope.refuse("partial_rotary_factor", "it must cover an even number of a head's channels")
    plain = plain_frequencies(rope.number("rope_theta"), channels)
    context, original = rope.size(_CONTEXT), rope.size(_ORIGINAL_CONTEXT)
    match rope.values[kind]:
        case "linear":
            return _Rope(plain / rope.number("factor"))
        case "llama3":
            low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
            if high <= low:
                rope.refuse("high_freq_factor", f"it must exceed low_freq_factor, {low}")
            return _Rope(llama3_frequencies(plain, rope.number("factor"), original, low, high))
        case "dynamic":
            factor = rope.number("factor")
            scaling = RopeScaling(original_context=context, dynamic_factor=factor)
            return _Rope(plain, scaling, int(context * factor))
        case "yarn":
            return _yarn(rope, plain, rope.number("factor", context / original), original)
        case "longrope":
            return _longrope(rope, plain, rope.number("factor", context / original), original, is_phi)
    return _Rope(plain)


def _yarn(rope: Settings, plain: Frequencies, factor: float, original: int) -> _Rope:
    theta = rope.number("rope_theta")
    if theta <= 1:
        rope.refuse("rope_theta", "yarn needs it to exceed 1")
    low, high = rope.optional_number("beta_slow") or 1, rope.optional_number("beta_fast") or 32
    frequencies = yarn_frequencies(plain, theta, factor, original, low, high, rope.flag("truncate", True))
    magnitude = yarn_magnitude(factor)
    if (own := rope.optional_number("mscale")) and (shared := rope.optional_number("mscale_all_dim")):
        magnitude = yarn_magnitude(factor, own) / yarn_magnitude(factor, shared)
    return _Rope(frequencies, RopeScaling(rope.number("attention_factor", magnitude)), int(original * factor))


def _longrope(rope: Settings, plain: Frequencies, factor: float, original: int, rereads: bool) -> _Rope:
    def divided_by(key: str) -> Frequencies:
        divisors = rope.values.get(key)
        if not isinstance(divisors, list) or len(divisors) != len(plain):
            rope.refuse(key, f"it must be {len(plain)} positive numbers")
        checked = [Settings({key: each}, rope.file).number(key) for each in divisors]
        return np.divide(plain, checked, dtype=np.float32)

    magnitude = math.sqrt(1 + math.log(max(factor, 1), max(original, 2)))
    scaling = RopeScaling(
        rope.number("attention_factor", magnitude),
        original,
        long_frequencies=tuple(divided_by("long_factor").tolist()),
        rereads=rereads,
    )
    return _Rope(divided_by("short_factor"), scaling)
