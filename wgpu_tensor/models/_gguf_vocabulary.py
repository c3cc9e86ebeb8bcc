"""Turns the vocabulary in GGUF metadata into a `tokenizer.json`, which Python and JavaScript both load."""

from __future__ import annotations

import json
import warnings
from enum import IntEnum
from typing import Any, NamedTuple

from ..formats._text import is_count
from ._config import Settings
from ._gguf_config import ARCHITECTURE
from ._prompting import Vocabulary

_PREFIX = "tokenizer.ggml."
_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"
# A file has room for one id of each kind, while a model may end its turn with any of these.
_END_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>")


class _Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5


class _Splitting(NamedTuple):
    """How text is cut into words before bytes are merged. A file holds only a name for it."""

    patterns: tuple[str, ...]  # each cuts the pieces of the one before
    keeps_known_words: bool = False
    adds_bos: bool = False
    normalizes: bool = False


_CONTRACTION = r"'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD]"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3 = _CONTRACTION + "|" + _LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES
_QWEN2 = _LLAMA3.replace("{1,3}", "")
_TEKKEN = (
    f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*|" + r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + _SPACES
)
_SPLITTINGS = {
    name: splitting
    for names, splitting in {
        "default": _Splitting((r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}")),
        "gpt-2": _Splitting((_GPT2,)),
        "smollm starcoder refact minerva-7b": _Splitting((r"\p{N}", _GPT2)),
        "llama-bpe llama3 llama-v3 falcon3": _Splitting((_LLAMA3,), keeps_known_words=True, adds_bos=True),
        "smaug-bpe": _Splitting((_LLAMA3,)),
        "qwen2 deepseek-r1-qwen megrez": _Splitting((_QWEN2,), normalizes=True),
        "tekken": _Splitting((_TEKKEN,), keeps_known_words=True, adds_bos=True),
    }.items()
    for name in names.split()
}


def read_gguf_vocabulary(metadata: dict[str, Any], file: str) -> Vocabulary:
    settings = Settings(metadata, file)
    if metadata.get(f"{_PREFIX}model") not in ("gpt2", "llama"):
        settings.refuse(f"{_PREFIX}model", "it must be 'gpt2' or 'llama'")
    tokens = _array(settings, "tokens", str)
    kinds = _array(settings, "token_type", int, [_Kind.NORMAL] * len(tokens))
    named = {
        name: _token_id(settings, key, len(tokens))
        for name in ("bos", "eos", "eot", "eom", "unknown", "padding")
        if (key := f"{_PREFIX}{name}_token_id") in metadata and metadata[key] not in (-1, 0xFFFFFFFF)
    }
    stop_tokens = {named[name] for name in ("eos", "eot", "eom") if name in named}
    stop_tokens |= {index for index, token in enumerate(tokens) if token in _END_TOKENS}

    markers = stop_tokens | {named.get("bos")}
    kinds = [_Kind.CONTROL if index in markers else kind for index, kind in enumerate(kinds)]
    ids: dict[str, int] = {}
    for index, token in enumerate(tokens):
        if token and kinds[index] != _Kind.UNUSED:  # those only pad the vocabulary
            ids.setdefault(token, index)

    if metadata[f"{_PREFIX}model"] == "gpt2":
        splitting = _splitting(settings)
        definition, adds_bos = _byte_level(settings, ids, kinds, splitting), splitting.adds_bos
    else:
        unknown = next((token for token, index in ids.items() if kinds[index] == _Kind.UNKNOWN), None)
        definition, adds_bos = _sentence_piece(settings, ids, len(tokens), unknown), True
    adds_bos = _flag(settings, "add_bos_token", adds_bos) and "bos" in named
    definition |= {
        "version": "1.0",
        "added_tokens": _added_tokens(ids, kinds),
        "post_processor": _starting_with(tokens[named["bos"]], named["bos"]) if adds_bos else None,
    }

    template = metadata.get("tokenizer.chat_template")
    if not isinstance(template, str | None):
        settings.refuse("tokenizer.chat_template", "it must be text")
    variables = {"bos": "bos_token", "eos": "eos_token", "unknown": "unk_token", "padding": "pad_token"}
    return Vocabulary(
        definition=json.dumps(definition),
        origin=f"The vocabulary of {file}",
        template=template or None,
        special_tokens={variables[name]: tokens[index] for name, index in named.items() if name in variables},
        stop_tokens=stop_tokens,
    )


def _array(settings: Settings, name: str, kind: Any, default: list[Any] | None = None) -> list[Any]:
    """A metadata array. If it has a default, it must have an entry for each token."""
    values = settings.values.get(_PREFIX + name, default)
    if not isinstance(values, list) or not all(isinstance(each, kind) for each in values):
        settings.refuse(_PREFIX + name, f"it must be an array of {'strings' if kind is str else 'numbers'}")
    if default is not None and len(values) != len(default):
        settings.refuse(_PREFIX + name, f"it must have an entry for each of the {len(default)} tokens")
    return values


def _token_id(settings: Settings, key: str, count: int) -> int:
    value = settings.values[key]
    if not is_count(value) or value >= count:
        settings.refuse(key, f"it must be the id of one of the {count} tokens")
    return value


def _flag(settings: Settings, name: str, default: bool) -> bool:
    settings.allow_only(_PREFIX + name, True, False)
    return bool(settings.values.get(_PREFIX + name, default))


def _splitting(settings: Settings) -> _Splitting:
    key = f"{_PREFIX}pre"
    settings.allow_only(key, *_SPLITTINGS)
    if key in settings.values:
        return _SPLITTINGS[settings.values[key]]
    if settings.values[ARCHITECTURE] == "qwen2":
        return _SPLITTINGS["qwen2"]
    warnings.warn(f"{settings.file} lacks {key}, so its text is split as GPT-2's is.", stacklevel=2)
    return _SPLITTINGS["gpt-2"]


def _byte_level(
    settings: Settings, ids: dict[str, int], kinds: list[int], splitting: _Splitting
) -> dict[str, Any]:
    # Writers leave an empty array out, which is right only for a vocabulary of single bytes.
    if all(len(token) == 1 or kinds[index] != _Kind.NORMAL for token, index in ids.items()):
        settings.values.setdefault(f"{_PREFIX}merges", [])
    merges = [merge.split(" ") for merge in _array(settings, "merges", str)]
    for pair in merges:
        if len(pair) != 2 or not (pair[0] in ids and pair[1] in ids and pair[0] + pair[1] in ids):
            raise ValueError(
                f"{settings.file}: the merge {' '.join(pair)[:80]!r} is not one of known tokens."
            )
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    splits = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in splitting.patterns
    ]
    return {
        "normalizer": {"type": "NFC"} if splitting.normalizes else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, as_bytes]},
        "model": {
            "type": "BPE",
            "vocab": ids,
            "merges": merges,
            "ignore_merges": splitting.keeps_known_words,
        },
        "decoder": as_bytes,
    }


def _sentence_piece(
    settings: Settings, ids: dict[str, int], count: int, unknown: str | None
) -> dict[str, Any]:
    # SentencePiece joins the two neighbours that make the best-scored token: BPE with every such pair.
    scores = _array(settings, "scores", int | float, [0.0] * count)
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(ids, key=lambda token: (-scores[ids[token]], -len(token)))
        for cut in range(len(token) - 1, 0, -1)
        if token[:cut] in ids and token[cut:] in ids
    ]
    normalizers = [{"type": "Replace", "pattern": {"String": " "}, "content": _SPACE}]
    decoders: list[dict[str, Any]] = [
        {"type": "Replace", "pattern": {"String": _SPACE}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if _flag(settings, "add_space_prefix", True):
        normalizers.append({"type": "Prepend", "prepend": _SPACE})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": None,
        "model": {"type": "BPE", "vocab": ids, "merges": merges, "unk_token": unknown, "byte_fallback": True},
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def _added_tokens(ids: dict[str, int], kinds: list[int]) -> list[dict[str, Any]]:
    """The tokens that are matched whole in text, before it is split."""
    as_spelled = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return [
        {"id": index, "content": token, "special": kinds[index] != _Kind.USER_DEFINED, **as_spelled}
        for token, index in ids.items()
        if kinds[index] in (_Kind.UNKNOWN, _Kind.CONTROL, _Kind.USER_DEFINED)
    ]


def _starting_with(token: str, index: int) -> dict[str, Any]:
    single = [{"SpecialToken": {"id": token, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {token: {"id": token, "ids": [index], "tokens": [token]}},
    }
