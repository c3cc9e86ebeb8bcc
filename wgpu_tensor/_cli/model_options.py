"""The options that the commands for language models share."""

from __future__ import annotations

import argparse
import io
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..models import Chat
from ..models._lora import StoredAdapter
from ..models._request import check_options
from ..models._sampling import Sampling

_CUTS = (
    ("top_k", int, "K", "sample from the K likeliest tokens; 0 is all"),
    ("top_p", float, "P", "sample from the likeliest tokens whose chances add up to P"),
    ("min_p", float, "P", "sample from the tokens that are at least P times as likely as the likeliest"),
    ("repetition_penalty", float, "R", "above 1, makes the tokens so far less likely"),
)


def count(text: str) -> int:
    with suppress(ValueError):
        if int(text) > 0:
            return int(text)
    raise argparse.ArgumentTypeError(f"must be a whole number, at least 1, not {text}")


def add_model(parser: argparse.ArgumentParser, takes_adapter: bool = True) -> None:
    parser.add_argument(
        "--model",
        required=True,
        metavar="HUB_NAME_OR_PATH",
        help="a GGUF file, a folder, or a Hugging Face name such as HuggingFaceTB/SmolLM2-135M-Instruct",
    )
    if takes_adapter:
        parser.add_argument("--adapter", metavar="FOLDER", help="a LoRA adapter, from `finetune` or peft")


def load_chat(model: str, adapter: str | None = None) -> Chat:
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # its warnings would repeat our one line of error
    stored = None if adapter is None else StoredAdapter(adapter)
    chat = Chat.from_pretrained(model)
    if stored:
        stored.attach_to(chat.model)
    return chat


def add_sampling(parser: argparse.ArgumentParser, max_new_tokens: int) -> None:
    add = parser.add_argument
    add(
        "--max-new-tokens",
        type=int,
        default=max_new_tokens,
        metavar="N",
        help="the longest reply (default: %(default)s)",
    )
    add(
        "--temperature", type=float, default=0.0, metavar="T", help="0 takes the likeliest token (default: 0)"
    )
    for name, kind, letter, meaning in _CUTS:
        add(
            f"--{name.replace('_', '-')}", type=kind, metavar=letter, help=f"{meaning} (default: the model's)"
        )
    add("--seed", type=int, metavar="N", help="makes sampling repeatable (default: a new one)")


def reply_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those of `Chat.reply` but the seed, checked before a model is loaded."""
    check_options(args.max_new_tokens, args.seed)
    options = {name: value for name, *_ in _CUTS if (value := getattr(args, name)) is not None}
    Sampling(args.temperature, **options)
    return options | {"temperature": args.temperature, "max_new_tokens": args.max_new_tokens}


def seed(args: argparse.Namespace) -> int:
    return secrets.randbits(63) if args.seed is None else args.seed


def print_in_utf8() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows cannot encode most of Unicode


@contextmanager
def noting_ctrl_c() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that work can end at a good place. A second one raises."""
    pressed = threading.Event()

    def note(*_: object) -> None:
        if pressed.is_set():
            raise KeyboardInterrupt
        pressed.set()

    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield pressed
        return
    try:
        signal.signal(signal.SIGINT, note)
        yield pressed
    finally:
        signal.signal(signal.SIGINT, usual)
