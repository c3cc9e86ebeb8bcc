"""Text to ids and back, and chat templates: Python's packages on the desktop, JavaScript's in the browser."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn, Protocol

from ._extras import import_extra

# transformers marks the assistant's text with this block, which has a scope of its own, as `with` does.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*(?:end)?)generation(?=\s*[-+]?%\})")


class Tokenizer(Protocol):
    def encode(self, text: str, add_special_tokens: bool) -> list[int]: ...

    def decode(self, ids: Sequence[int]) -> str:
        """Leaves out special tokens, and the ids that only pad a model's vocabulary."""

    def find(self, token: str) -> int | None: ...

    def render(self, template: str, variables: dict[str, Any]) -> str:
        """Runs a chat template, which comes with the model and so must reach nothing but `variables`."""


class PythonTokenizer:
    def __init__(self, definition: str) -> None:
        self._tokenizer = _build_tokenizer(definition)
        self._jinja = import_extra("jinja2.sandbox").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        self._jinja.globals.update(raise_exception=_raise_exception, strftime_now=time.strftime)
        self._jinja.filters["tojson"] = _to_json
        self._compile = cache(self._jinja.from_string)

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids

    def decode(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=True)

    def find(self, token: str) -> int | None:
        return self._tokenizer.token_to_id(token)

    def render(self, template: str, variables: dict[str, Any]) -> str:
        return self._compile(_GENERATION_TAG.sub(r"\1with", template)).render(variables)


def _build_tokenizer(definition: str) -> Any:
    """Drops the truncation and padding that a definition may keep from training, which alter prompts."""
    tokenizer = import_extra("tokenizers").Tokenizer.from_str(definition)
    # A new environment gets version 1 of the package, while transformers holds it below that.
    if hasattr(tokenizer, "compile"):
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer.compile()
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _raise_exception(message: str) -> NoReturn:
    raise ValueError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class JavaScriptTokenizer:
    """Over the modules of npm's `@huggingface/tokenizers` and `@huggingface/jinja`."""

    def __init__(self, definition: str, tokenizers: Any, jinja: Any) -> None:
        self._parse = import_extra("js").JSON.parse
        self._jinja = jinja
        settings = self._plain({"clean_up_tokenization_spaces": False})
        self._tokenizer = tokenizers.Tokenizer.new(self._parse(definition), settings)

    def _plain(self, value: object) -> Any:
        return self._parse(json.dumps(value))

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        ids = self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids
        # A byte with no token is dropped, as in Python.
        return [each for each in ids if isinstance(each, int)]

    def decode(self, ids: Sequence[int]) -> str:
        known = [each for each in ids if self._tokenizer.id_to_token(each)]
        return self._tokenizer.decode(self._plain(known), skip_special_tokens=True) if known else ""

    def find(self, token: str) -> int | None:
        return self._tokenizer.token_to_id(token)

    def render(self, template: str, variables: dict[str, Any]) -> str:
        return self._jinja.Template.new(template).render(self._plain(variables))
