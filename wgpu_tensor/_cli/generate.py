"""`wgpu-tensor generate`: answers one prompt, or a file of them. The replies alone go to standard output."""

from __future__ import annotations

import argparse
import io
import json
import sys
from typing import Any

from .. import webgpu
from .._graph.device import device
from .._runtime.sources import MemorySource
from ..formats._text import LARGEST_TEXT_BYTES, read_text
from ..models import Chat
from . import model_options

_STDIN = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    model_options.add_model(parser)
    asked = parser.add_mutually_exclusive_group(required=True)
    asked.add_argument("--prompt", metavar="TEXT", help="the user's message")
    asked.add_argument(
        "--batch", metavar="FILE", help="a text file with one message on each line; - for standard input"
    )
    parser.add_argument(
        "--batch-size",
        type=int,
        default=16,
        metavar="N",
        help="how many of the file's messages to answer together (default: %(default)s)",
    )
    model_options.add_sampling(parser, max_new_tokens=256)
    parser.add_argument("--json", action="store_true", help="print one JSON object for each reply")


def run(args: argparse.Namespace) -> int:
    options = model_options.reply_options(args)
    if args.batch_size < 1:
        raise ValueError(f"--batch-size must be at least 1, not {args.batch_size}.")
    prompts = None if args.batch is None else _read_prompts(args.batch)

    chat = model_options.load_chat(args.model, args.adapter)
    model_options.print_in_utf8()
    if prompts is None:
        _answer_one(chat, args, options)
    else:
        _check_prompts(chat, prompts)
        _answer_all(chat, list(prompts.values()), args, options)
    return 0


def _read_prompts(path: str) -> dict[int, str]:
    """By their line numbers. The file is read as a stream, since it may be a pipe."""
    name = "Standard input" if path == "-" else path
    with open(_STDIN if path == "-" else path, "rb", closefd=path != "-") as file:
        text = read_text(MemorySource(file.read(LARGEST_TEXT_BYTES + 1), name))
    lines = enumerate(io.StringIO(text, newline=None), 1)
    if prompts := {number: line.strip() for number, line in lines if line.strip()}:
        return prompts
    raise ValueError(f"{name} holds no prompts.")


def _check_prompts(chat: Chat, prompts: dict[int, str]) -> None:
    """So that a bad line stops the job at its start, and not hours into it."""
    for number, prompt in prompts.items():
        try:
            chat.reply(prompt)  # which runs nothing until it is read
        except ValueError as error:
            raise ValueError(f"Line {number}: {error}") from None


def _answer_all(chat: Chat, prompts: list[str], args: argparse.Namespace, options: dict[str, Any]) -> None:
    for start in range(0, len(prompts), args.batch_size):
        batch = prompts[start : start + args.batch_size]
        replies = chat.reply_batch(batch, seed=[model_options.seed(args) for _ in batch], **options)
        for prompt, reply in zip(batch, replies, strict=True):
            print(json.dumps({"prompt": prompt, **reply._asdict()}) if args.json else f"{reply.text}\n")
        sys.stdout.flush()


def _answer_one(chat: Chat, args: argparse.Namespace, options: dict[str, Any]) -> None:
    reply = chat.reply(args.prompt, seed=model_options.seed(args), **options)
    where = _describe(chat.model.device)

    if args.json:
        result = {
            "text": "".join(reply),
            "tokens": reply.tokens,
            "device": where,
            "prefill_tokens_per_second": reply.prefill_tokens_per_second,
            "decode_tokens_per_second": reply.decode_tokens_per_second,
        }
        print(json.dumps(result), flush=True)
        return

    for piece in reply:
        print(piece, end="", flush=True)
    print(flush=True)
    print(
        f"{len(reply.tokens)} tokens on {where}. Tokens/s: {reply.prefill_tokens_per_second:.1f} prefill, "
        f"{reply.decode_tokens_per_second:.1f} decode.",
        file=sys.stderr,
    )


def _describe(where: device) -> str:
    return "cpu" if where.type == "cpu" else f"{where} {webgpu.get_device_properties(where).name}"
