"""`wgpu-tensor chat`: a conversation. The replies alone go to standard output."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib import import_module
from typing import Any

from ..models import Chat
from ..models._messages import check_text
from . import model_options

_QUOTES = '"""'
_HELP = (
    "/clear forgets the conversation, /trim forgets its older half, and /exit ends it. "
    f"Lines between two of {_QUOTES} are one message. Ctrl-C stops a reply."
)
_WAY_ON = "/trim forgets the older half of the conversation, and /clear all of it."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _HELP
    model_options.add_model(parser)
    parser.add_argument("--system", metavar="TEXT", help="the system message (default: the model's)")
    model_options.add_sampling(parser, max_new_tokens=2048)


def run(args: argparse.Namespace) -> int:
    options = model_options.reply_options(args)
    check_text(args.system or "")
    if sys.stdin is None:
        raise ValueError("There is no standard input to read messages from.")
    chat = model_options.load_chat(args.model, args.adapter)
    model_options.print_in_utf8()
    is_typed = sys.stdin.isatty()
    if is_typed:
        _note(_HELP)
    system = [] if args.system is None else [{"role": "system", "content": args.system}]
    turns: list[dict[str, str]] = []
    for text in _messages(_typed_lines() if is_typed else _piped_lines()):
        match text.strip():
            case "/exit" | "/quit" | "/bye":
                break
            case "/help":
                _note(_HELP)
            case "/clear" | "/trim" as command:
                del turns[: len(turns) if command == "/clear" else (len(turns) + 2) // 4 * 2]
                _note(f"Turns left: {len(turns) // 2}.")
            case "":
                pass
            case _:
                try:
                    turns += _answer(chat, system + turns, text, options | {"seed": model_options.seed(args)})
                except (ValueError, RuntimeError, MemoryError) as error:
                    if not is_typed:  # the lines that follow would count on this one
                        raise
                    print(f"error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    return 0


def _answer(
    chat: Chat, earlier: list[dict[str, str]], text: str, options: dict[str, Any]
) -> list[dict[str, str]]:
    """Prints the reply, and gives the messages to remember."""
    question = {"role": "user", "content": text}
    try:
        reply = chat.reply([*earlier, question], **options)
    except ValueError as error:
        if "too long" in str(error) and len(earlier) > 1:
            error.add_note(f"{_WAY_ON} Then send the message again.")
        raise
    try:
        # Stopping between two tokens keeps the cache, which an exception within a step would not.
        with suppress(KeyboardInterrupt), closing(reply), model_options.noting_ctrl_c() as pressed:
            for piece in reply:
                print(piece, end="", flush=True)
                if pressed.is_set():
                    break
    finally:
        print(flush=True)
    match reply.finish_reason:
        case "context":
            _note(f"The context is full. {_WAY_ON}")
        case "length":
            _note(f"The reply was cut at {len(reply.tokens)} tokens. See --max-new-tokens.")
        case None:
            _note("Stopped.")
    return [question, {"role": "assistant", "content": reply.text}] if reply.tokens else []


def _note(text: str) -> None:
    print(f"[{text}]", file=sys.stderr, flush=True)


def _messages(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        if line.strip() != _QUOTES:
            yield line
            continue
        block = []
        while (line := next(lines, _QUOTES)).strip() != _QUOTES:
            block.append(line)
        yield "\n".join(block)


def _typed_lines() -> Iterator[str]:
    is_shown = sys.stdout.isatty()
    if is_shown:
        with suppress(ImportError):  # Windows' console edits lines by itself
            import_module("readline")
    while True:
        try:
            print("" if is_shown else "> ", end="", file=sys.stderr, flush=True)
            yield input("> " if is_shown else "")
        except KeyboardInterrupt:  # perhaps meant for a reply that has just ended
            print(file=sys.stderr)
            _note("/exit ends the chat.")
        except EOFError:
            print(file=sys.stderr)
            return


def _piped_lines() -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")
    for number, line in enumerate(sys.stdin, 1):
        # UTF-16 has a zero beside each letter, and the surrogates stand for bytes that were not decoded.
        if any(each == "\0" or "\udc80" <= each <= "\udcff" for each in line):
            raise ValueError(f"Line {number} of standard input is not UTF-8 text.")
        yield line.rstrip("\r\n")
