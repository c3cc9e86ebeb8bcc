"""How a model's files ask for its tokens to be chosen: `generation_config.json`, or GGUF's metadata."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from ._config import SamplingDefaults, Settings
from ._sampling import Sampling

_Neutral: TypeAlias = Mapping[str, tuple[object, ...]]

_PENALTY = "repetition_penalty"
_CUTS = ("top_k", "top_p", "min_p")
_GGUF = "general.sampling."

# What is not supported, each with the values at which it has no effect.
_FOR_ANY_TOKEN: _Neutral = {
    **dict.fromkeys(["num_beams", "guidance_scale", "encoder_repetition_penalty"], (1,)),
    **dict.fromkeys(["no_repeat_ngram_size", "encoder_no_repeat_ngram_size"], (0,)),
    **dict.fromkeys(["min_new_tokens", "penalty_alpha", "token_healing"], (0,)),
    **dict.fromkeys(["bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "stop_strings"], ([],)),
    **dict.fromkeys(["forced_bos_token_id", "forced_eos_token_id", "force_words_ids", "constraints"], ()),
    **dict.fromkeys(["exponential_decay_length_penalty", "watermarking_config", "dola_layers"], ()),
    "sequence_bias": ([], {}),
    "min_length": (0, 1),
    "max_time": (),
}
_FOR_DRAWS: _Neutral = {"typical_p": (1,), "epsilon_cutoff": (0,), "eta_cutoff": (0,), "top_h": ()}
_GGUF_FOR_DRAWS: _Neutral = {f"{_GGUF}mirostat": (0,), f"{_GGUF}sequence": ()}


def read_sampling(settings: Settings) -> SamplingDefaults:
    is_lossy = settings.values.get("cache_implementation") == "quantized"
    unsupported = {**_FOR_ANY_TOKEN, "cache_implementation": ()} if is_lossy else _FOR_ANY_TOKEN
    return SamplingDefaults(
        tuple(_options(settings, {name: name for name in (_PENALTY, *_CUTS)}).items()),
        _refusal(settings, unsupported),
        _refusal(settings, _FOR_DRAWS),
    )


def read_gguf_sampling(settings: Settings, context: int) -> SamplingDefaults:
    options = _options(
        settings, {_PENALTY: f"{_GGUF}penalty_repeat"} | {name: _GGUF + name for name in _CUTS}
    )
    # llama.cpp's penalty covers the last tokens only, and ours covers all.
    covered = settings.values.get(f"{_GGUF}penalty_last_n", 64)
    covers_all = covered == -1 or (isinstance(covered, int) and covered >= context)
    if covered == 0:
        options.pop(_PENALTY, None)
    elif options.get(_PENALTY, 1) != 1 and not covers_all:
        options[_PENALTY] = (
            f"{settings.file}: {_GGUF}penalty_repeat over only the last {covered!r:.20} tokens "
            f"({_GGUF}penalty_last_n) is not supported. Give a repetition penalty, such as 1 for none."
        )
    # XTC also cuts at temperature 0.
    always = _refusal(settings, {f"{_GGUF}xtc_probability": (0,)})
    return SamplingDefaults(tuple(options.items()), always, _refusal(settings, _GGUF_FOR_DRAWS))


def with_defaults(defaults: SamplingDefaults, temperature: float, **given: float | None) -> Sampling:
    """None stands for the model's default. Cuts apply only when sampling."""
    options: dict[str, Any] = {
        name: each for name, each in defaults.options if temperature or name == _PENALTY
    }
    unresolved = [each for name, each in options.items() if given[name] is None and isinstance(each, str)]
    for message in (defaults.refusal, defaults.sampling_refusal if temperature else None, *unresolved):
        if message:
            raise ValueError(message)
    options |= {name: each for name, each in given.items() if each is not None}
    return Sampling(temperature, **options)


def _options(settings: Settings, keys: Mapping[str, str]) -> dict[str, float | str]:
    options: dict[str, float | str] = {}
    for name, key in keys.items():
        if key in settings.values:
            value = settings.values[key]
            try:
                options[name] = 0 if name == "top_k" and value == -1 else value  # some write that for all
                replace(Sampling(), **{name: options[name]})  # type: ignore[arg-type]
            except (TypeError, ValueError):
                options[name] = f"{settings.file}: {key} = {value!r:.80} is not valid. Give your own {name}."
    return options


def _refusal(settings: Settings, neutral: _Neutral) -> str | None:
    for key, allowed in neutral.items():
        if key in settings.values and settings.values[key] not in allowed:
            return (
                f"{settings.file}: {key} = {settings.values[key]!r:.80} is not supported, and would change "
                "the tokens. Remove it to generate without it."
            )
    return None
