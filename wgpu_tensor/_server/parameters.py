"""Turns the body of a chat completion into a request for the model, or says what is wrong with it."""

from __future__ import annotations

import reprlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..models import Chat
from ..models._messages import openai_messages, openai_tools, parse_json
from ..models._request import Request
from .errors import ApiError
from .tool_calls import CallFormat, call_format, with_short_ids

_MOST_STOPS, _LONGEST_STOP = 16, 1000
_LEAST_TOP_P = 1e-9  # OpenAI takes 0, for the likeliest token alone
# These do not bear on the reply.
_IGNORED = ("user", "metadata", "store", "service_tier", "safety_identifier", "prediction")
_IGNORED_PREFIX = "prompt_cache_"
# What we lack is taken only at the value that switches it off.
_NEUTRAL = {
    "n": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "logit_bias": {},
    "logprobs": False,
    "top_logprobs": 0,
    "response_format": {"type": "text"},
    "modalities": ["text"],
    "verbosity": "medium",
}


class Calling(NamedTuple):
    """How to find the calls of tools in a reply."""

    form: CallFormat
    names: list[str]
    opening: str  # that the prompt ends with, to force a call
    takes_several: bool


class Completion(NamedTuple):
    request: Request
    stops: list[str]
    calling: Calling | None
    streams: bool
    streams_usage: bool


class _Fields:
    """Each is taken once, so those that are left are the ones that nothing reads. Null counts as absent."""

    def __init__(self, values: dict[str, Any], prefix: str = "") -> None:
        self._values = {name: value for name, value in values.items() if value is not None}
        self._prefix = prefix

    def take(self, name: str, kinds: tuple[type, ...], described: str, default: Any = None) -> Any:
        if name in self._values and type(self._values[name]) not in kinds:
            raise self.invalid(name, described, self._values[name])
        return self._values.pop(name, default)

    def flag(self, name: str, default: bool = False) -> bool:
        return self.take(name, (bool,), "true or false", default)

    def number(self, name: str, least: float, most: float, is_whole: bool = False) -> Any:
        described = f"a {'whole ' * is_whole}number from {least} to {most}"
        value = self.take(name, (int,) if is_whole else (int, float), described)
        if value is not None and not least <= value <= most:
            raise self.invalid(name, described, value)
        return value

    def invalid(self, name: str, described: str, value: object) -> ApiError:
        name = self._prefix + name
        return ApiError(400, f"{name} must be {described}, not {reprlib.repr(value)}.", name, "invalid_value")

    def refuse_rest(self) -> None:
        for name, value in self._values.items():
            if not (name in _IGNORED or name.startswith(_IGNORED_PREFIX) or _NEUTRAL.get(name) == value):
                raise _unsupported(self._prefix + name[:80], value)


def _unsupported(name: str, value: object) -> ApiError:
    return ApiError(400, f"{name} = {reprlib.repr(value)} is not supported.", name, "unsupported_parameter")


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ApiError(400, str(error), name, "invalid_value") from None


def read_completion(body: bytes, chat: Chat, context: int) -> Completion:
    try:
        values = parse_json(body)
    except ValueError as error:
        raise ApiError(400, f"The body is not valid JSON: {error}.") from None
    if not isinstance(values, dict):
        raise ApiError(400, "The body must be a JSON object.")
    fields = _Fields(values)
    fields.take("model", (str,), "a text")  # there is only one
    given = fields.take("messages", (list,), "a list", [])
    variables = fields.take("chat_template_kwargs", (dict,), "an object")
    tools, calling = _tools(fields, chat._prompting.tool_template or "")
    limits = [fields.number(name, 1, 2**63, True) for name in ("max_completion_tokens", "max_tokens")]
    seed = fields.number("seed", -(2**63), 2**64 - 1, True)
    temperature, top_p = fields.number("temperature", 0, 2), fields.number("top_p", 0, 1)
    top_k = fields.number("top_k", -1, 2**31, True)  # other servers take -1 for all
    sampling = chat.model._sampling(
        1.0 if temperature is None else temperature,
        top_k and max(top_k, 0),
        None if top_p is None else max(top_p, _LEAST_TOP_P),
        fields.number("min_p", 0, 1),
        fields.number("repetition_penalty", 0.01, 100),
    )
    stops, streams = _stops(fields), fields.flag("stream")
    options = _Fields(fields.take("stream_options", (dict,), "an object", {}), "stream_options.")
    streams_usage = options.flag("include_usage")
    options.flag("include_obfuscation")
    options.refuse_rest()
    fields.refuse_rest()

    with _blaming("messages"):
        prompt = _prompt(chat, given, tools, variables, calling.opening if calling else "", context)
        request = Request(
            chat.model._config,
            prompt,
            min(limits[0] or limits[1] or context, context - len(prompt)),
            sampling,
            secrets.randbits(63) if seed is None else seed % 2**64,
            chat._prompting.stop_tokens,
            reuses_cache=True,
        )
    return Completion(request, stops, calling, streams, streams_usage)


def _stops(fields: _Fields) -> list[str]:
    described = f"a text of 1 to {_LONGEST_STOP} characters, or a list of up to {_MOST_STOPS}"
    given = fields.take("stop", (str, list), described, [])
    stops = [given] if isinstance(given, str) else given
    if len(stops) > _MOST_STOPS or not all(
        type(each) is str and 0 < len(each) <= _LONGEST_STOP for each in stops
    ):
        raise fields.invalid("stop", described, given)
    return stops


def _tools(fields: _Fields, template: str) -> tuple[list[Any], Calling | None]:
    with _blaming("tools"):
        tools = openai_tools(fields.take("tools", (list,), "a list"))
    names = [each["function"]["name"] for each in tools]
    described = "'none', 'auto' or, with tools, 'required' or one of their functions"
    choice = fields.take("tool_choice", (str, dict), described, "auto")
    takes_several = fields.flag("parallel_tool_calls", True)
    if choice == "none" or (choice == "auto" and not tools):
        return [], None
    match choice:
        case "auto" | "required" if tools:
            name = None
        case {"type": "function", "function": {"name": str(name)}} if name in names:
            takes_several = False
        case _:
            raise fields.invalid("tool_choice", described, choice)
    for at, tool in enumerate(tools):
        if tool["function"].get("strict"):  # a promise that the arguments fit their schema
            raise _unsupported(f"tools[{at}].function.strict", True)
    if (form := call_format(template)) is None:
        message = (
            "tools are not supported: this model's chat template has no form of call that is known here."
        )
        raise ApiError(400, message, "tools", "unsupported_parameter")
    return tools, Calling(form, names, "" if choice == "auto" else form.opening(name), takes_several)


def _prompt(
    chat: Chat, given: list[Any], tools: list[Any], variables: Any, opening: str, context: int
) -> list[int]:
    prompting, count = chat._prompting, "more than that"
    if len(given) <= context:
        messages = openai_messages(given)
        if "[TOOL_CALLS]" in (prompting.tool_template or ""):
            messages = list(map(with_short_ids, messages))
        text = prompting.render(messages, tools, variables) + opening
        if not prompting.is_far_longer(text, context):
            prompt = prompting.encode_rendered(text)
            if len(prompt) < context:
                return prompt
            count = str(len(prompt))
    message = f"The context holds {context} tokens, the reply included, and the prompt has {count}."
    raise ApiError(400, message, "messages", "context_length_exceeded")
