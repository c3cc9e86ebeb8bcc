"""How the families of models write a call of a tool, and how to read one back."""

from __future__ import annotations

import hashlib
import json
import re
import secrets
import string
from collections.abc import Collection
from typing import Any, NamedTuple

from ..models._messages import Message

# Some vocabularies make these special tokens, which decoding would drop.
MARKERS = ("<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]")
_ID_LENGTH = 9  # Mistral's templates take no other
_DECODER = json.JSONDecoder(strict=False)  # models put raw line breaks in strings


class CallFormat(NamedTuple):
    marker: str  # where calls begin; with none, a reply is a call if it starts with a brace
    before_name: str
    after_name: str
    head: str  # a pattern for all that precedes a call's JSON
    tail: str = ""

    def opening(self, name: str | None) -> str:
        """The start of a reply that calls `name`, or any tool."""
        return self.before_name + ("" if name is None else name + self.after_name)


_HERMES = CallFormat(
    "<tool_call>", '<tool_call>\n{"name": "', '", "arguments":', r"<tool_call>\s*", r"\s*(?:</tool_call>)?"
)
_LLAMA3 = CallFormat("", '{"name": "', '", "parameters":', r"(?=\{)", r"\s*;?")
_MISTRAL = CallFormat(
    "[TOOL_CALLS]",
    '[TOOL_CALLS][{"name": "',
    '", "arguments":',
    r"\[TOOL_CALLS\]\s*(?:(?P<name>[\w.-]+)(?:\[CALL_ID\]\w*)?\[ARGS\]\s*)?",
)


def call_format(template: str) -> CallFormat | None:
    """Goes by how the template writes earlier calls."""
    if "<tool_call>" in template:  # which others use around XML
        return None if "<function=" in template or "<arg_key>" in template else _HERMES
    if "[TOOL_CALLS]" in template:
        if "[ARGS]" not in template:
            return _MISTRAL
        after_name = "[CALL_ID]" if "[CALL_ID]" in template else "[ARGS]"
        return _MISTRAL._replace(before_name="[TOOL_CALLS]", after_name=after_name)
    return _LLAMA3 if "<|start_header_id|>" in template and '"parameters"' in template else None


def parse_calls(text: str, form: CallFormat, names: Collection[str]) -> tuple[str, list[dict[str, Any]]]:
    """The text that is not part of a well-formed call, and the calls in OpenAI's form."""
    head, tail = re.compile(form.head), re.compile(form.tail)
    rest, calls, done = "", [], 0
    for found in head.finditer(text):
        # Bare JSON within prose, or that names no tool, is an answer like any other.
        if found.start() < done or (not form.marker and text[done : found.start()].strip()):
            continue
        try:
            value, end = _DECODER.raw_decode(text, found.end())
            if name := found.groupdict().get("name"):
                value = {"name": name, "arguments": value}
            new = [_call(each) for each in (value if isinstance(value, list) and value else [value])]
        except (ValueError, RecursionError):
            continue
        if form.marker or new[0]["function"]["name"] in names:
            rest += text[done : found.start()]
            calls += new
            done = after.end() if (after := tail.match(text, end)) else end
    return (rest + text[done:]).strip() if calls else text, calls


def _call(value: Any) -> dict[str, Any]:
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        arguments = value.get("arguments", value.get("parameters", {}))
        arguments = _DECODER.decode(arguments) if isinstance(arguments, str) else arguments
        if isinstance(arguments, dict):
            written = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
            new_id = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(_ID_LENGTH))
            return {
                "id": new_id,
                "type": "function",
                "function": {"name": value["name"], "arguments": written},
            }
    raise ValueError("not a call")


def with_short_ids(message: Message) -> Message:
    """For Mistral's templates, when a conversation was begun with another model."""

    def shortened(values: Message, key: str) -> Message:
        given = str(values.get(key))
        if key not in values or (len(given) == _ID_LENGTH and given.isalnum()):
            return values
        return {**values, key: hashlib.sha256(ascii(given).encode()).hexdigest()[:_ID_LENGTH]}

    if "tool_calls" in message:
        return {**message, "tool_calls": [shortened(call, "id") for call in message["tool_calls"]]}
    return shortened(message, "tool_call_id")
