"""Reads chats from JSON Lines, and finds the tokens in them that the assistant wrote."""

from __future__ import annotations

import io
import os
from typing import Any, NamedTuple

from .._runtime.sources import open_source
from ..formats._text import read_text
from ._batch import _shared_length
from ._chat import Chat
from ._messages import Message, openai_messages, openai_tools, parse_json
from ._prompting import Prompting

_PLACEHOLDER = "\N{OBJECT REPLACEMENT CHARACTER}"


class Example(NamedTuple):
    tokens: list[int]
    learned: list[int]  # the positions of the tokens that have a loss


def read_chats(chat: Chat, file: Any, *, max_length: int | None = None) -> list[list[Example]]:
    """One item for each line of `{"messages": [...]}`, as tokens for `FineTuning`.

    `file` is a path or, in the browser, a `File`. A line that is not valid, or has more than `max_length`
    tokens or than the context holds, raises a ValueError with its number.
    """
    source = open_source(os.path.expanduser(file) if isinstance(file, str | os.PathLike) else file)
    if chat._prompting.template is None:
        raise ValueError(f"{chat._prompting.location} has no chat template to write chats with.")
    context = chat.model._config.max_position_embeddings
    limit, chats = context if max_length is None else min(max_length, context), []
    for number, line in enumerate(io.StringIO(read_text(source), newline=None), 1):
        try:
            if line.strip():
                chats.append(_examples(chat._prompting, *_parse(line), limit))
        except ValueError as error:
            raise ValueError(f"{source.name}, line {number}: {error}") from None
    if not chats:
        raise ValueError(f"{source.name} holds no chats.")
    return chats


def _parse(line: str) -> tuple[list[Message], list[Any]]:
    try:
        record = parse_json(line.lstrip("\N{ZERO WIDTH NO-BREAK SPACE}"))  # of files that were joined
    except ValueError as error:
        raise ValueError(f"It is not valid JSON: {error}. Each chat takes one whole line.") from None
    if not isinstance(record, dict) or "messages" not in record:
        raise ValueError('It must be an object like {"messages": [{"role": ..., "content": ...}, ...]}.')
    return openai_messages(record["messages"]), openai_tools(record.get("tools"))


def _examples(prompting: Prompting, messages: list[Message], tools: list[Any], limit: int) -> list[Example]:
    """Each reply follows the prompt that it would get in use.

    Most templates only append, so that all replies share one example. Some rewrite earlier turns: Qwen3's
    drops their reasoning, and Mistral's moves the system message.
    """
    examples: list[Example] = []
    for at, message in enumerate(messages):
        if message.get("weight", 1) not in (0, 1):
            raise ValueError(f"messages[{at}].weight must be 0 or 1.")
        if at and message["role"] == "assistant" and message.get("weight", 1):
            tokens, learned = _turn(prompting, messages[:at], message, tools, limit)
            if examples and examples[-1].tokens == tokens[: len(examples[-1].tokens)]:
                learned = examples.pop().learned + learned
            examples.append(Example(tokens, learned))
    if not examples:
        raise ValueError("It has no reply of the assistant to learn from.")
    return examples


def _turn(
    prompting: Prompting, earlier: list[Message], reply: Message, tools: list[Any], limit: int
) -> Example:
    prompt = prompting.render(earlier, tools)
    text = prompting.render([*earlier, reply], tools, is_prompt=False)
    if not text.startswith(prompt):
        marked = [*earlier, {"role": "assistant", "content": _PLACEHOLDER}]
        before = prompting.render(marked, tools, is_prompt=False)
        text = prompt + text[_shared_length(list(map(ord, before)), list(map(ord, text))) :]
    if prompting.is_far_longer(text, limit):
        raise ValueError(f"It has far more tokens than the limit of {limit}.")
    tokens = prompting.encode_rendered(text, is_prompt=False)
    start = max(_shared_length(prompting.encode_rendered(prompt, is_prompt=False), tokens), 1)
    # What a template puts after the end token is not the model's to write.
    end = next(
        (at + 1 for at in range(start, len(tokens)) if tokens[at] in prompting.stop_tokens), len(tokens)
    )
    if end > limit:
        raise ValueError(f"It has {end} tokens or more, and the limit is {limit}.")
    if end <= start:
        raise ValueError(f"The chat template leaves out messages[{len(earlier)}].")
    return Example(tokens[:end], list(range(start, end)))
