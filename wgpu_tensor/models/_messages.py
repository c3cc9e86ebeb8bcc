"""Checks conversations, and brings OpenAI's form of them into the one that chat templates take."""

from __future__ import annotations

import json
import re
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

Message = Mapping[str, Any]

_MOST_DEPTH = 64
_ROLES = ("system", "developer", "user", "assistant", "tool")


def check_text(text: str) -> None:
    # Python holds the bytes of a command line that it cannot decode as surrogates.
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("The prompt is not valid Unicode text.")


def conversation(given: str | Iterable[Message]) -> list[Message]:
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"Expected a text or a list of messages, not {type(given).__name__}.")
    messages: list[Message] = [{"role": "user", "content": given}] if isinstance(given, str) else list(given)
    for message in messages:
        match message:
            case {"role": str(), "content": str()}:
                pass
            case _:
                raise TypeError(
                    f"A message is a dict with the strings 'role' and 'content', not {message!r}."
                )
    return [_without_nulls(message) for message in messages]


def _without_nulls(values: Message) -> dict[str, Any]:
    """Templates ask whether a key is there, and would print a None."""
    return {key: value for key, value in values.items() if value is not None}


def parse_json(text: str | bytes) -> Any:
    """Strict JSON, and shallow enough for a template to write out again."""
    try:
        value = json.loads(text, parse_constant=_refuse_constant)
        level: list[Any] = [[value]]
        for _ in range(_MOST_DEPTH + 1):
            lists = (each.values() if isinstance(each, dict) else each for each in level)
            level = [each for items in lists for each in items if each and isinstance(each, dict | list)]
            if not level:
                return value
    except RecursionError:
        pass
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
    raise ValueError(f"it is nested more than {_MOST_DEPTH} deep")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def openai_messages(given: object) -> list[Message]:
    if not (given and isinstance(given, list)):
        raise ValueError("messages must be a list of one or more messages.")
    return [_openai_message(message, f"messages[{at}]") for at, message in enumerate(given)]


def _openai_message(given: object, name: str) -> Message:
    if not isinstance(given, dict) or given.get("role") not in _ROLES:
        raise ValueError(f"{name} must be an object whose role is one of {', '.join(_ROLES)}.")
    message = _without_nulls(given)
    for key in ("audio", "function_call"):
        if key in message:
            raise ValueError(f"{name}.{key} is not supported.")
    if calls := message.pop("tool_calls", None):
        if message["role"] != "assistant" or not isinstance(calls, list):
            raise ValueError(f"{name}.tool_calls must be a list, in a message of the assistant.")
        message["tool_calls"] = [_call(each, f"{name}.tool_calls[{at}]") for at, each in enumerate(calls)]
    if message["role"] == "assistant":  # whose reply may have been empty, or only calls
        message.setdefault("content", message.get("refusal", ""))
    elif message["role"] == "developer":
        message["role"] = "system"
    return message | {"content": _content(message.get("content"), f"{name}.content")}


def _content(given: object, name: str) -> str:
    if isinstance(given, str):
        return given
    if not isinstance(given, list):
        raise ValueError(f"{name} must be a text, or a list of text parts.")
    texts = []
    for part in given:
        match part:
            case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
                texts.append(text)
            case _:
                kind = reprlib.repr(part.get("type") if isinstance(part, dict) else None)
                raise ValueError(f"{name} has a part of type {kind} that holds no text. Only text is read.")
    return "\n".join(texts)


def _call(given: Any, name: str) -> dict[str, Any]:
    match given:
        case {"function": {"name": str(function), "arguments": str() | dict() as arguments}}:
            try:
                parsed = parse_json(arguments or "{}") if isinstance(arguments, str) else arguments
            except ValueError as error:
                raise ValueError(f"{name}.function.arguments is not valid JSON: {error}.") from None
            called = {"type": "function", "function": {"name": function, "arguments": parsed}}
            return _without_nulls(given) | called
    raise ValueError(f"{name} must have a function, with a name and arguments.")


def openai_tools(given: object) -> list[Any]:
    if not isinstance(given, list | None):
        raise ValueError("tools must be a list.")
    for at, tool in enumerate(given or ()):
        match tool:
            case {"type": "function", "function": {"name": str()}}:
                pass
            case _:
                raise ValueError(f"tools[{at}] must be of type 'function', and have a function with a name.")
    return given or []
