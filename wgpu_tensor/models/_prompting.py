"""How a model wants its conversations written, and which tokens end its turn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..formats._text import is_count, read_text
from ._config import Settings
from ._folder import CHAT_TEMPLATE, CONFIG, GENERATION_CONFIG, TOKENIZER, TOKENIZER_CONFIG, Folder
from ._messages import Message, check_text, conversation
from ._tokenizer_settings import read_tokenizer, without_special_tokens
from ._tokenizers import JavaScriptTokenizer, PythonTokenizer, Tokenizer

_PIECE_CHARACTERS = 1 << 15
_TOKENS_PER_CUT = 16  # more than cutting a text in two adds to its count


class Vocabulary(NamedTuple):
    """What a checkpoint says about text."""

    definition: str  # the contents of a `tokenizer.json`
    origin: str  # of the definition, for messages
    template: str | None
    special_tokens: dict[str, str]  # by the names that a template knows them by
    stop_tokens: set[int]
    tool_template: str | None = None  # in place of `template`, when there are tools
    splits_special_tokens: bool = False
    # What a chat's prompt starts and ends with, even if its template leaves them out.
    first_token: int | None = None
    last_token: int | None = None


def read_vocabulary(folder: Folder) -> Vocabulary:
    settings = Settings(folder.settings(TOKENIZER_CONFIG), f"{TOKENIZER_CONFIG} in {folder.location}")
    templates = _find_templates(folder, settings)
    stop_tokens = _end_ids(folder, GENERATION_CONFIG) or _end_ids(folder, CONFIG)
    definition, special_tokens = read_tokenizer(folder)
    return Vocabulary(
        definition=definition,
        origin=folder.require(TOKENIZER).name,
        template=templates.get("default"),
        special_tokens=special_tokens,
        stop_tokens=stop_tokens,
        tool_template=templates.get("tool_use"),
        splits_special_tokens=settings.flag("split_special_tokens"),
    )


class Prompting:
    def __init__(self, vocabulary: Vocabulary, location: str, js_modules: Sequence[Any] | None) -> None:
        self.tokenizer, self._encoder = _load_tokenizers(vocabulary, js_modules)
        self.location = location
        # Git on Windows changes line ends, and JavaScript's Jinja would keep them in the prompt.
        self.template, self.tool_template = (
            each and each.replace("\r\n", "\n")
            for each in (vocabulary.template, vocabulary.tool_template or vocabulary.template)
        )
        self._special_tokens = vocabulary.special_tokens
        self._first_token, self._last_token = vocabulary.first_token, vocabulary.last_token
        self.stop_tokens = set(vocabulary.stop_tokens)
        end_of_turn = self.tokenizer.find(self._special_tokens.get("eos_token", ""))
        if end_of_turn is not None:
            self.stop_tokens.add(end_of_turn)

    def encode(self, messages: str | Sequence[Message]) -> list[int]:
        return self.encode_rendered(self.render(conversation(messages)))

    def render(
        self,
        messages: Sequence[Message],
        tools: Sequence[Any] = (),
        variables: Mapping[str, Any] | None = None,
        is_prompt: bool = True,
    ) -> str:
        """With `is_prompt`, the text ends where the assistant's next reply starts."""
        template = self.tool_template if tools else self.template
        own = {"messages": list(messages), "tools": list(tools) or None, "add_generation_prompt": is_prompt}
        if template is None:  # a base model only continues text
            text = "\n".join(message["content"] for message in messages)
        else:
            try:
                text = self.tokenizer.render(
                    template, {"documents": None, **self._special_tokens, **(variables or {}), **own}
                )
            except Exception as error:  # a template is a program, and fails in any way
                raise ValueError(f"The chat template of {self.location} failed: {error}") from error
        if tools and tools[0]["function"]["name"] not in text:
            raise ValueError(f"The chat template of {self.location} leaves out the tools.")
        if "tool_calls" not in (template or "") and any(each.get("tool_calls") for each in messages):
            raise ValueError(f"The chat template of {self.location} leaves out tool_calls.")
        return text

    def encode_rendered(self, text: str, is_prompt: bool = True) -> list[int]:
        if self.template is None:
            return self.encode_plain(text)
        ids = self.encode_plain(text, add_special_tokens=False)
        if self._first_token is not None and ids[:1] != [self._first_token]:
            ids.insert(0, self._first_token)
        if is_prompt and self._last_token is not None and ids[-1:] != [self._last_token]:
            ids.append(self._last_token)
        return ids

    def encode_plain(self, text: str, add_special_tokens: bool = True) -> list[int]:
        check_text(text)
        return self._encoder.encode(text, add_special_tokens)

    def is_far_longer(self, text: str, tokens: int) -> bool:
        """Tells a text that cannot fit, without the time and memory to encode all of it."""
        count = 0
        for end in range(_PIECE_CHARACTERS, len(text), _PIECE_CHARACTERS):
            count += len(self.encode_plain(text[end - _PIECE_CHARACTERS : end])) - _TOKENS_PER_CUT
            if count > tokens:
                return True
        return False

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode([token for token in tokens if token not in self.stop_tokens])


def _load_tokenizers(vocabulary: Vocabulary, js_modules: Sequence[Any] | None) -> tuple[Tokenizer, Tokenizer]:
    """The second is for encoding."""

    def load(definition: str) -> Tokenizer:
        return JavaScriptTokenizer(definition, *js_modules) if js_modules else PythonTokenizer(definition)

    try:
        whole = load(vocabulary.definition)
        splits = vocabulary.splits_special_tokens
        return whole, load(without_special_tokens(vocabulary.definition)) if splits else whole
    except ImportError:
        raise
    except Exception as error:  # `tokenizers` raises nothing narrower
        raise ValueError(f"{vocabulary.origin} is not a valid tokenizer: {error}") from error


def _find_templates(folder: Folder, settings: Settings) -> dict[str, str]:
    if source := folder.find(CHAT_TEMPLATE):
        return {"default": read_text(source)}
    stored = settings.values.get("chat_template")
    if stored is None or isinstance(stored, str):
        return {} if stored is None else {"default": stored}
    templates = {}
    for named in stored if isinstance(stored, list) else ():
        match named:
            case {"name": str(name), "template": str(template)}:
                templates[name] = template
    if "default" not in templates:
        raise ValueError(f"{settings.file} has no default chat_template.")
    return templates


def _end_ids(folder: Folder, file: str) -> set[int]:
    value = folder.settings(file).get("eos_token_id")
    ids = value if isinstance(value, list) else [] if value is None else [value]
    if not all(map(is_count, ids)):
        raise ValueError(f"{file} in {folder.location}: eos_token_id must be ids of tokens, not {value!r}.")
    return set(ids)
