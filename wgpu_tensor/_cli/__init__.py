"""The `wgpu-tensor` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from .._site import build, serve
from . import conformance, devices, generate, run

_COMMANDS: dict[str, tuple[ModuleType, str]] = {
    "devices": (devices, "list the GPUs and software drivers that tensors can use"),
    "generate": (generate, "answer a prompt with a Llama or Qwen2 model"),
    "conformance": (conformance, "check this machine's GPU against NumPy, or compare reports"),
    "run": (run, "run a PyTorch script, with this package as its torch"),
    "site": (build, "build the browser demos into a static site"),
    "serve": (serve, "serve a built site to this machine"),
}
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See `{self.prog} --help`.\n")


def _make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="wgpu-tensor", description="PyTorch's API on any GPU, through WebGPU.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (module, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = _make_parser().parse_args(arguments)
    try:
        return args.run(args)
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, ValueError, RuntimeError, ImportError, MemoryError) as error:
        print("error:", " ".join(str(error).splitlines()) or type(error).__name__, file=sys.stderr)
        return 1
