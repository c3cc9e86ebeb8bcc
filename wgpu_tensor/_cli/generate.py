"""`wgpu-tensor generate`: answers one prompt. The reply alone goes to standard output."""

from __future__ import annotations

import argparse
import io
import json
import os
import secrets
import sys

from .. import webgpu
from .._graph.device import device
from ..models import Chat
from ..models._generation import check_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        required=True,
        metavar="HUB_NAME_OR_PATH",
        help="a folder, or a name on the Hugging Face Hub such as HuggingFaceTB/SmolLM2-135M-Instruct",
    )
    parser.add_argument("--prompt", required=True, metavar="TEXT", help="the user's message")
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
        "--seed", type=int, metavar="N", help="makes sampling repeatable (default: a new one)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of streaming text")


def run(args: argparse.Namespace) -> int:
    check_options(args.max_new_tokens, args.temperature, args.seed)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # its warnings would repeat our one line of error
    chat = Chat.from_pretrained(args.model)
    seed = secrets.randbits(63) if args.seed is None else args.seed
    reply = chat.reply(
        args.prompt, max_new_tokens=args.max_new_tokens, temperature=args.temperature, seed=seed
    )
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
        return 0

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows cannot encode most of Unicode
    for piece in reply:
        print(piece, end="", flush=True)
    print(flush=True)
    print(
        f"{len(reply.tokens)} tokens on {where}. Tokens/s: {reply.prefill_tokens_per_second:.1f} prefill, "
        f"{reply.decode_tokens_per_second:.1f} decode.",
        file=sys.stderr,
    )
    return 0


def _describe(where: device) -> str:
    return "cpu" if where.type == "cpu" else f"{where} {webgpu.get_device_properties(where).name}"
