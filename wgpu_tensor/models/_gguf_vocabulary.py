"""Turns the vocabulary in GGUF metadata into a `tokenizer.json`, which Python and JavaScript both load."""

from __future__ import annotations

import json
import re
import warnings
from enum import IntEnum
from typing import Any, NamedTuple

from ..formats._text import is_count
from ._config import Settings
from ._gguf_config import ARCHITECTURE
from ._prompting import Vocabulary
from ._tokenizer_settings import SPACE, sentence_piece_decoder

_PREFIX = "tokenizer.ggml."
_END_KINDS = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")
# A file has room for one id of each kind, while llama.cpp ends a turn at any of these.
_END_TOKENS = {
    *("<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>"),
    *("<end_of_turn>", "<end_of_utterance>", "<eos>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]"),
    *("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|file_sep|>"),
    *("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
    "<\uff5cend\u2581of\u2581sentence\uff5c>",
}
_SENTENCE_PIECE_IDS = {"unknown": 0, "bos": 1, "eos": 2}  # unless the file gives others
_PHI3_NAME = re.compile("phi-?3", re.IGNORECASE)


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
_CASED_WORD = f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_MARKS = r" ?[^\s\p{L}\p{N}]+[\r\n/]*|" + _SPACES
_TEKKEN = _CASED_WORD + r"|\p{N}|" + _MARKS
_GPT4O = f"(?:{_CASED_WORD})(?:{_CONTRACTION})?" + r"|\p{N}{1,3}|" + _MARKS
_SPLITTINGS = {
    name: splitting
    for names, splitting in {
        "default": _Splitting((r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}")),
        "gpt-2": _Splitting((_GPT2,)),
        "smollm starcoder refact minerva-7b": _Splitting((r"\p{N}", _GPT2)),
        "llama-bpe llama3 llama-v3 falcon3": _Splitting((_LLAMA3,), keeps_known_words=True, adds_bos=True),
        "smaug-bpe dbrx": _Splitting((_LLAMA3,)),
        "qwen2 deepseek-r1-qwen megrez": _Splitting((_QWEN2,), normalizes=True),
        "tekken": _Splitting((_TEKKEN,), keeps_known_words=True, adds_bos=True),
        "gpt-4o": _Splitting((_GPT4O,)),
    }.items()
    for name in names.split()
}


def read_gguf_vocabulary(metadata: dict[str, Any], file: str) -> Vocabulary:
    settings = Settings(metadata, file)
    if metadata.get(f"{_PREFIX}model") not in ("gpt2", "llama"):
        settings.refuse(f"{_PREFIX}model", "it must be 'gpt2' or 'llama'")
    tokens = _array(settings, "tokens", str)
    kinds = _array(settings, "token_type", int, [_Kind.NORMAL] * len(tokens))
    settings.allow_only(f"{_PREFIX}suppress_tokens", [])
    is_sentence_piece = metadata[f"{_PREFIX}model"] == "llama"
    named = dict(_SENTENCE_PIECE_IDS) if is_sentence_piece and len(tokens) > 2 else {}
    named |= {
        name: _token_id(settings, key, len(tokens))
        for name in ("bos", "unknown", "padding", *_END_KINDS)
        if (key := f"{_PREFIX}{name}_token_id") in metadata and metadata[key] not in (-1, 0xFFFFFFFF)
    }
    stop_tokens = {named[name] for name in _END_KINDS if name in named}
    stop_tokens |= {
        index
        for index, token in enumerate(tokens)
        # To Gemma and Qwen, "</s>" is a tag of HTML.
        if token in _END_TOKENS or (token == "</s>" and kinds[index] == _Kind.CONTROL)
    }

    markers = stop_tokens | {named.get("bos")}
    kinds = [_Kind.CONTROL if index in markers else kind for index, kind in enumerate(kinds)]
    ids: dict[str, int] = {}
    for index, token in enumerate(tokens):
        if token and kinds[index] != _Kind.UNUSED:  # those only pad the vocabulary
            ids.setdefault(token, index)

    if not is_sentence_piece:
        splitting = _splitting(settings)
        definition, adds_bos = _byte_level(settings, ids, kinds, splitting), splitting.adds_bos
    else:
        unknown = next((token for token, index in ids.items() if kinds[index] == _Kind.UNKNOWN), None)
        definition, adds_bos = _sentence_piece(settings, ids, len(tokens), unknown), True
    first = named.get("bos") if _flag(settings, "add_bos_token", adds_bos) else None
    last = named.get("eos") if _flag(settings, "add_eos_token", False) else None
    definition |= {
        "version": "1.0",
        "added_tokens": _added_tokens(ids, kinds, bool(_PHI3_NAME.search(str(metadata.get("general.name"))))),
        "post_processor": _between(tokens, first, last),
    }
    variables = {"bos": "bos_token", "eos": "eos_token", "unknown": "unk_token", "padding": "pad_token"}
    return Vocabulary(
        definition=json.dumps(definition),
        origin=f"The vocabulary of {file}",
        template=_template(settings, "tokenizer.chat_template"),
        special_tokens={variables[name]: tokens[index] for name, index in named.items() if name in variables},
        stop_tokens=stop_tokens,
        tool_template=_template(settings, "tokenizer.chat_template.tool_use"),
        first_token=first,
        last_token=last,
    )


def _template(settings: Settings, key: str) -> str | None:
    if not isinstance(settings.values.get(key, ""), str):
        settings.refuse(key, "it must be text")
    return settings.values.get(key) or None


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
    if settings.values[ARCHITECTURE].startswith("qwen"):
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
    normalizers = [{"type": "Replace", "pattern": {"String": " "}, "content": SPACE}]
    if adds_space := _flag(settings, "add_space_prefix", True):
        normalizers.append({"type": "Prepend", "prepend": SPACE})
    return {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": None,
        "model": {"type": "BPE", "vocab": ids, "merges": merges, "unk_token": unknown, "byte_fallback": True},
        "decoder": sentence_piece_decoder(adds_space),
    }


def _added_tokens(ids: dict[str, int], kinds: list[int], is_phi3: bool) -> list[dict[str, Any]]:
    """The tokens that are matched whole in text, before it is split.

    Phi-3's swallow the white space after them. A file has no key for that, so llama.cpp goes by its name.
    """
    as_spelled = dict.fromkeys(("single_word", "lstrip", "normalized"), False)
    return [
        {"id": index, "content": token, "special": kinds[index] != _Kind.USER_DEFINED, **as_spelled}
        | {"rstrip": is_phi3 and token not in ("<unk>", "<s>", "<|endoftext|>")}
        for token, index in ids.items()
        if kinds[index] in (_Kind.UNKNOWN, _Kind.CONTROL, _Kind.USER_DEFINED)
    ]


def _between(tokens: list[str], first: int | None, last: int | None) -> dict[str, Any] | None:
    """The post-processor that puts these around a text."""
    marks = {tokens[index]: index for index in (first, last) if index is not None}
    if not marks:
        return None
    before, after = (
        [] if index is None else [{"SpecialToken": {"id": tokens[index], "type_id": 0}}]
        for index in (first, last)
    )
    single = [*before, {"Sequence": {"id": "A", "type_id": 0}}, *after]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {
            token: {"id": token, "ids": [index], "tokens": [token]} for token, index in marks.items()
        },
    }
