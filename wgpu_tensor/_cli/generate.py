"""`wgpu-tensor generate`: answers one prompt, or a file of them. The replies alone go to standard output."""

from __future__ import annotations

import argparse
import io
import json
import os
import secrets
import sys
from typing import Any

from .. import webgpu
from .._graph.device import device
from .._runtime.sources import MemorySource
from ..formats._text import LARGEST_TEXT_BYTES, read_text
from ..models import Chat
from ..models._request import check_options
from ..models._sampling import Sampling

_STDIN = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        required=True,
        metavar="HUB_NAME_OR_PATH",
        help="a GGUF file, a folder, or a Hugging Face name such as HuggingFaceTB/SmolLM2-135M-Instruct",
    )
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
    parser.add_argument(
        "--max-new-tokens",
        type=int,
        default=256,
        metavar="N",
        help="the longest reply (default: %(default)s)",
    )
    parser.add_argument(
        "--temperature", type=float, default=0.0, metavar="T", help="0 takes the likeliest token (default: 0)"
    )
    parser.add_argument(
        "--top-k", type=int, default=0, metavar="K", help="sample from the K likeliest tokens (default: all)"
    )
    parser.add_argument(
        "--top-p",
        type=float,
        default=1.0,
        metavar="P",
        help="sample from the likeliest tokens whose chances add up to P (default: 1)",
    )
    parser.add_argument(
        "--seed", type=int, metavar="N", help="makes sampling repeatable (default: a new one)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object for each reply")


def run(args: argparse.Namespace) -> int:
    check_options(args.max_new_tokens, args.seed)
    options = {"temperature": args.temperature, "top_k": args.top_k, "top_p": args.top_p}
    Sampling(**options)
    options["max_new_tokens"] = args.max_new_tokens
    if args.batch_size < 1:
        raise ValueError(f"--batch-size must be at least 1, not {args.batch_size}.")
    prompts = None if args.batch is None else _read_prompts(args.batch)

    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # its warnings would repeat our one line of error
    chat = Chat.from_pretrained(args.model)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows cannot encode most of Unicode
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


def _seed(args: argparse.Namespace) -> int:
    return secrets.randbits(63) if args.seed is None else args.seed


def _answer_all(chat: Chat, prompts: list[str], args: argparse.Namespace, options: dict[str, Any]) -> None:
    for start in range(0, len(prompts), args.batch_size):
        batch = prompts[start : start + args.batch_size]
        replies = chat.reply_batch(batch, seed=[_seed(args) for _ in batch], **options)
        for prompt, reply in zip(batch, replies, strict=True):
            print(json.dumps({"prompt": prompt, **reply._asdict()}) if args.json else f"{reply.text}\n")
        sys.stdout.flush()


def _answer_one(chat: Chat, args: argparse.Namespace, options: dict[str, Any]) -> None:
    reply = chat.reply(args.prompt, seed=_seed(args), **options)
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
