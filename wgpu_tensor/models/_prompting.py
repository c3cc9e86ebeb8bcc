"""How a model wants its conversations written, and which tokens end its turn."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..formats._text import is_count, read_text
from ._folder import CHAT_TEMPLATE, CONFIG, GENERATION_CONFIG, TOKENIZER, TOKENIZER_CONFIG, Folder
from ._tokenizers import JavaScriptTokenizer, PythonTokenizer, Tokenizer

Message = Mapping[str, str]


class Vocabulary(NamedTuple):
    """What a checkpoint says about text."""

    definition: str  # the contents of a `tokenizer.json`
    origin: str  # of the definition, for messages
    template: str | None
    special_tokens: dict[str, str]  # by the names that a template knows them by
    stop_tokens: set[int]


def read_vocabulary(folder: Folder) -> Vocabulary:
    settings, source = folder.settings(TOKENIZER_CONFIG), folder.require(TOKENIZER)
    return Vocabulary(
        definition=read_text(source),
        origin=source.name,
        template=_find_template(folder, settings),
        special_tokens=_special_tokens(settings),
        stop_tokens=_end_ids(folder, CONFIG) | _end_ids(folder, GENERATION_CONFIG),
    )


class Prompting:
    def __init__(self, vocabulary: Vocabulary, location: str, js_modules: Sequence[Any] | None) -> None:
        self.tokenizer = _load_tokenizer(vocabulary, js_modules)
        self._location = location
        # Git on Windows changes line ends, and JavaScript's Jinja would keep them in the prompt.
        self._template = vocabulary.template and vocabulary.template.replace("\r\n", "\n")
        self._special_tokens = vocabulary.special_tokens
        self.stop_tokens = set(vocabulary.stop_tokens)
        end_of_turn = self.tokenizer.find(self._special_tokens.get("eos_token", ""))
        if end_of_turn is not None:
            self.stop_tokens.add(end_of_turn)

    def encode(self, messages: str | Sequence[Message]) -> list[int]:
        messages = _conversation(messages)
        if self._template is None:
            # A base model only continues text.
            text = "\n".join(message["content"] for message in messages)
            return self.tokenizer.encode(text, add_special_tokens=True)
        variables = {"messages": list(map(dict, messages)), "add_generation_prompt": True, "tools": None}
        try:
            text = self.tokenizer.render(self._template, variables | self._special_tokens)
        except Exception as error:  # a template is a program, and fails in any way
            raise ValueError(f"The chat template of {self._location} failed: {error}") from error
        return self.tokenizer.encode(text, add_special_tokens=False)

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode([token for token in tokens if token not in self.stop_tokens])


def check_text(text: str) -> None:
    # Python holds the bytes of a command line that it cannot decode as surrogates.
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("The prompt is not valid Unicode text.")


def _conversation(given: str | Iterable[Message]) -> list[Message]:
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"Expected a text or a list of messages, not {type(given).__name__}.")
    messages: list[Message] = [{"role": "user", "content": given}] if isinstance(given, str) else list(given)
    for message in messages:
        match message:
            case {"role": str(), "content": str(content)}:
                check_text(content)
            case _:
                raise TypeError(
                    f"A message is a dict with the strings 'role' and 'content', not {message!r}."
                )
    return messages


def _load_tokenizer(vocabulary: Vocabulary, js_modules: Sequence[Any] | None) -> Tokenizer:
    definition = vocabulary.definition
    try:
        return JavaScriptTokenizer(definition, *js_modules) if js_modules else PythonTokenizer(definition)
    except ImportError:
        raise
    except Exception as error:  # `tokenizers` raises nothing narrower
        raise ValueError(f"{vocabulary.origin} is not a valid tokenizer: {error}") from error


def _find_template(folder: Folder, settings: dict[str, Any]) -> str | None:
    if source := folder.find(CHAT_TEMPLATE):
        return read_text(source)
    template = settings.get("chat_template")
    if template is None or isinstance(template, str):
        return template
    for named in template if isinstance(template, list) else ():
        match named:
            case {"name": "default", "template": str(default)}:
                return default
    raise ValueError(f"{TOKENIZER_CONFIG} in {folder.location} has no default chat_template.")


def _special_tokens(settings: dict[str, Any]) -> dict[str, str]:
    tokens = {}
    for name, value in settings.items():
        match value:
            case str(text) | {"content": str(text)} if name.endswith("_token"):
                tokens[name] = text
    return tokens


def _end_ids(folder: Folder, file: str) -> set[int]:
    value = folder.settings(file).get("eos_token_id")
    ids = value if isinstance(value, list) else [] if value is None else [value]
    if not all(map(is_count, ids)):
        raise ValueError(f"{file} in {folder.location}: eos_token_id must be ids of tokens, not {value!r}.")
    return set(ids)
