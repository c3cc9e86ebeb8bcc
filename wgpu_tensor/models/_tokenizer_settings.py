"""Applies what a folder's other files say of its tokenizer to `tokenizer.json`, as transformers does."""

from __future__ import annotations

import json
from typing import Any

from ..formats._text import is_count, parse_object, read_text
from ._config import Settings
from ._folder import CONFIG, TOKENIZER, TOKENIZER_CONFIG, Folder

_SPECIAL_TOKENS_MAP = "special_tokens_map.json"
_ADDED_TOKENS = "added_tokens.json"
_DECODER = "added_tokens_decoder"
_EXTRA_TOKENS = ("extra_special_tokens", "additional_special_tokens")
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_LLAMA_TOKENS = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
SPACE = "\N{LOWER ONE EIGHTH BLOCK}"


def read_tokenizer(folder: Folder) -> tuple[str, dict[str, str]]:
    """The definition, and the special tokens by the names that a template knows them by."""
    source = folder.require(TOKENIZER)
    text, values = read_text(source), folder.settings(TOKENIZER_CONFIG)
    definition = parse_object(text, source.name)
    if _DECODER not in values:  # which replaces the two older files
        values |= folder.settings(_SPECIAL_TOKENS_MAP)
    settings = Settings(values, f"{TOKENIZER_CONFIG} in {folder.location}")
    before = dict(definition)
    if _is_llama_class(folder, settings, definition):
        settings.values = Settings(_LLAMA_TOKENS | values, settings.file).values
        definition |= _llama_steps(settings)
    elif str(values.get("tokenizer_class")).startswith("Qwen2"):
        settings.allow_only("add_prefix_space", False)

    named, extra = _special_tokens(settings)
    try:
        definition["added_tokens"] = _added_tokens(folder, settings, definition, [*named.values(), *extra])
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{source.name} is not a valid tokenizer: {error!r}.") from None
    text = text if definition == before else json.dumps(definition)
    return text, {name: token["content"] for name, token in named.items()}


def _is_llama_class(folder: Folder, settings: Settings, definition: dict[str, Any]) -> bool:
    """transformers takes only the vocabulary of such a tokenizer, but disregards the class for some types."""
    config = folder.settings(CONFIG)
    name = settings.values.get("tokenizer_class") or config.get("tokenizer_class")
    return (
        name in ("LlamaTokenizer", "LlamaTokenizerFast")
        and config.get("model_type") not in ("mistral", "phi3", "qwen2")
        and "ByteLevel" not in json.dumps([definition.get("pre_tokenizer"), definition.get("decoder")])
    )


def _llama_steps(settings: Settings) -> dict[str, Any]:
    """With `legacy`, the text after each special token gets a space too, and not only the start."""
    adds_space = "add_prefix_space" not in settings.values or settings.flag("add_prefix_space")
    scheme = "never" if not adds_space else "always" if settings.flag("legacy") else "first"
    spaces = {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": scheme, "split": False}
    return {"normalizer": None, "pre_tokenizer": spaces, "decoder": sentence_piece_decoder(adds_space)}


def sentence_piece_decoder(strips_space: bool) -> dict[str, Any]:
    steps: list[dict[str, Any]] = [
        {"type": "Replace", "pattern": {"String": SPACE}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if strips_space:
        steps.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {"type": "Sequence", "decoders": steps}


def _token(value: object, is_special: bool) -> dict[str, Any] | None:
    """An entry of `added_tokens`, without its id."""
    fields = value if isinstance(value, dict) else {"content": value}
    if not (isinstance(fields.get("content"), str) and fields["content"]):
        return None
    fields = fields | {"special": is_special or fields.get("special")}
    fields.setdefault("normalized", not fields["special"])
    return {"content": fields["content"]} | {flag: bool(fields.get(flag)) for flag in _FLAGS}


def _special_tokens(settings: Settings) -> tuple[dict[str, dict[str, Any]], list[dict[str, Any]]]:
    """Those with a name, and the others."""
    named = {name: value for name, value in settings.values.items() if name.endswith("_token")}
    extra = []
    for key in _EXTRA_TOKENS:
        match settings.values.get(key, []):
            case dict(more):
                named |= more
            case list(listed):
                extra += [token for value in listed if (token := _token(value, True))]
            case _:
                settings.refuse(key, "it must be a list of tokens")
    return {name: token for name, value in named.items() if (token := _token(value, True))}, extra


def _added_tokens(
    folder: Folder, settings: Settings, definition: dict[str, Any], special: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    added = {token["content"]: token for token in definition.get("added_tokens", [])}
    if _DECODER in settings.values:
        stated = settings.values[_DECODER]
        if not isinstance(stated, dict) or not all(
            index.isdecimal() and _token(token, False) for index, token in stated.items()
        ):
            settings.refuse(_DECODER, "it must give a token for each id")
        listed = [_token(stated[index], False) for index in sorted(stated, key=int)]
    else:
        ids, spellings = folder.settings(_ADDED_TOKENS), {token["content"] for token in special}
        if not all(map(is_count, ids.values())):
            raise ValueError(f"{_ADDED_TOKENS} in {folder.location} must give an id for each token.")
        taken = {token["id"] for token in added.values()}
        new = sorted((text for text in ids if ids[text] not in taken), key=ids.__getitem__)
        listed = [_token(text, text in spellings) for text in new]

    known = definition["model"]["vocab"]
    if isinstance(known, list):  # of a Unigram model, with scores
        known = {piece[0]: index for index, piece in enumerate(known)}
    next_id = max([len(known), *(token["id"] + 1 for token in added.values())])
    for token, replaces in [(each, True) for each in listed] + [(each, False) for each in special]:
        if token and (replaces or token["content"] not in added):
            text = token["content"]
            index = added[text]["id"] if text in added else known.get(text, next_id)
            added[text] = {"id": index, **token}
            next_id = max(next_id, index + 1)
    return list(added.values())


def without_special_tokens(definition: str) -> str:
    """One that reads their spellings as plain text. The vocabulary takes all added ids, to keep them."""
    parsed = json.loads(definition)
    parsed["model"]["vocab"] |= {token["content"]: token["id"] for token in parsed["added_tokens"]}
    parsed["added_tokens"] = [token for token in parsed["added_tokens"] if not token["special"]]
    return json.dumps(parsed)
