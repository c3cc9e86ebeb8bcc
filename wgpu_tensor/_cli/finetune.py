"""`wgpu-tensor finetune`: trains a LoRA adapter on a file of chats."""

from __future__ import annotations

import argparse
import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from .._support.files import check_writable
from ..models import Chat, FineTuning, read_chats
from ..models._finetuning import STATE, check_settings, saved_files
from . import INTERRUPTED, model_options
from .model_options import count

_MOST_HELD_OUT = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    model_options.add_model(parser, takes_adapter=False)
    add = parser.add_argument
    add("--data", required=True, metavar="FILE", help='JSON Lines, with {"messages": [...]} on each line')
    add("--validation", metavar="FILE", help="more such chats (default: a tenth of --data, held out)")
    add("--output", type=Path, default=Path("adapter"), metavar="FOLDER", help="(default: %(default)s)")
    start = parser.add_mutually_exclusive_group().add_argument
    start("--resume", action="store_true", help="go on from the run in --output")
    start("--overwrite", action="store_true", help="replace the adapter in --output")
    length = parser.add_mutually_exclusive_group().add_argument
    length("--epochs", type=count, metavar="N", help="passes over the chats, in all (default: 1)")
    length("--steps", type=count, metavar="N", help="steps in all, in place of --epochs")
    add("--batch-size", type=count, default=4, metavar="N", help="chats in a step (default: %(default)s)")
    add("--learning-rate", type=float, default=2e-4, metavar="X", help="AdamW's (default: %(default)s)")
    add("--rank", type=count, default=8, metavar="N", help="of the adapter (default: %(default)s)")
    add("--alpha", type=float, metavar="X", help="scales it by X / rank (default: twice the rank)")
    add("--targets", nargs="+", metavar="NAME", help="the projections to adapt, as q_proj (default: all)")
    add("--max-length", type=count, metavar="N", help="refuses a chat of more tokens (default: the context)")
    add("--save-every", type=count, default=50, metavar="N", help="steps between saves (default: 50)")
    add("--seed", type=int, default=0, metavar="N", help="for the adapter and the order (default: 0)")


def run(args: argparse.Namespace) -> int:
    settings = {
        name: getattr(args, name) for name in ("rank", "alpha", "learning_rate", "batch_size", "seed")
    }
    check_settings(**settings)
    output = args.output.expanduser()
    _check_output(output, args)
    for file in filter(None, (args.data, args.validation)):
        os.stat(os.path.expanduser(file))  # before a model is downloaded
    chat = model_options.load_chat(args.model)
    chats, held_out = _read(chat, args)
    tuning = FineTuning(chat, chats, targets=args.targets, **settings)
    if args.resume:
        tuning.resume(output)
    last = args.steps or (args.epochs or 1) * tuning.steps_per_epoch
    print(f"{len(chats)} chats to train on, {len(held_out)} to validate on.", flush=True)

    def validate() -> None:
        if held_out:
            print(f"step {tuning.steps}/{last}: validation loss {tuning.loss(held_out):.4f}", flush=True)

    validate()
    first, started = tuning.steps, time.monotonic()
    with model_options.noting_ctrl_c() as pressed:
        while tuning.steps < last:
            loss = tuning.step()
            left = round((time.monotonic() - started) / (tuning.steps - first) * (last - tuning.steps))
            print(
                f"step {tuning.steps}/{last}: loss {loss:.4f}, {left // 60}:{left % 60:02} left", flush=True
            )
            is_due = tuning.steps == last or tuning.steps % args.save_every == 0
            if is_due:
                tuning.save(output, overwrite=args.overwrite)
                validate()
            if pressed.is_set() and tuning.steps < last:
                if not is_due:
                    tuning.save(output, overwrite=args.overwrite)
                print(f"Stopped, and saved in {output}. To go on, run this again with --resume.")
                return INTERRUPTED
    if first >= last:
        tuning.save(output)  # a crash may have come between the state and the adapter
        print(f"That run has taken {first} steps already. For more, raise --steps or --epochs.")
    print(f"Saved the adapter in {output}. Use it with --adapter.")
    return 0


def _check_output(output: Path, args: argparse.Namespace) -> None:
    found = saved_files(output)
    if args.resume and STATE not in found:
        raise FileNotFoundError(f"There is no {STATE} in {output} to resume from.")
    if found and not (args.resume or args.overwrite):
        ways = "--resume goes on from it, and " * (STATE in found) + "--overwrite replaces it"
        raise FileExistsError(f"{output} holds an adapter already: {ways}.")
    nearest = next(each for each in (output, *output.absolute().parents) if each.exists())
    check_writable(nearest / STATE)


def _read(chat: Chat, args: argparse.Namespace) -> tuple[list[Any], list[Any]]:
    """The chats to train on, and those to validate on."""
    chats = read_chats(chat, args.data, max_length=args.max_length)
    if args.validation is not None:
        return chats, read_chats(chat, args.validation, max_length=args.max_length)
    size = min(max(len(chats) // 10, 1), len(chats) - 1, _MOST_HELD_OUT)
    held_out = set(np.random.RandomState(0).permutation(len(chats))[:size].tolist())
    return [each for at, each in enumerate(chats) if at not in held_out], [
        chats[at] for at in sorted(held_out)
    ]
