"""The `wgpu-tensor` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import errno
import io
import os
import stat
import sys
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from typing import Any, NoReturn

from .. import __version__
from .._site.tools import SiteError

_COMMANDS = {
    "devices": (".devices", "list the GPUs and software drivers that tensors can use"),
    "generate": (".generate", "answer a prompt with a language model"),
    "chat": (".chat", "hold a conversation with a language model"),
    "api": (".api", "serve a language model through OpenAI's chat API"),
    "finetune": (".finetune", "train a LoRA adapter for a language model on a file of chats"),
    "conformance": (".conformance", "check this machine's GPU against NumPy, or compare reports"),
    "benchmark": (".benchmark", "measure this machine's GPU, and how much of it the kernels use"),
    "run": (".run", "run a PyTorch script, with this package as its torch, or as its CUDA"),
    "site": (".._site.build", "build the browser demos into a static site"),
    "serve": (".._site.serve", "serve a built site to this machine"),
}
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See `{self.prog} --help`.\n")


def _make_parser(needed: Collection[str] = _COMMANDS.keys()) -> argparse.ArgumentParser:
    """Only the `needed` commands get their arguments, since importing them all slows every start."""
    parser = _Parser(prog="wgpu-tensor", description="PyTorch's API on any GPU, through WebGPU.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (path, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in needed:
            module = import_module(path, __name__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    named = [each for each in arguments if each in _COMMANDS][:1]
    try:
        # A script gets Python's own streams and warnings.
        with nullcontext() if named == ["run"] else _plain_output():
            args = _make_parser(named).parse_args(arguments)
            return args.run(args)
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # the reader has left, as `head` does
        return 1
    except (OSError, ValueError, RuntimeError, ImportError, MemoryError) as error:
        print(f"error: {_cause(error)}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 1


def _cause(error: Exception) -> str:
    if isinstance(error, SiteError):  # which may quote a program's output
        return str(error)
    if isinstance(error, OSError) and error.strerror and not error.filename2:
        return error.strerror if error.filename is None else f"{error.strerror}: {error.filename!r}"
    return " ".join(str(error).splitlines()) or type(error).__name__


@contextmanager
def _plain_output() -> Iterator[None]:
    """Shows a warning as one line, and raises a failure to write while it can still be reported."""
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name that a terminal or a pipe cannot spell
    usual, warnings.formatwarning = warnings.formatwarning, _one_line
    with _telling_broken_pipes():
        try:
            yield
        finally:
            warnings.formatwarning = usual
            try:
                sys.stdout.flush()
            except OSError:
                # Or Python would try again at exit, and complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                raise


@contextmanager
def _telling_broken_pipes() -> Iterator[None]:
    """Windows calls a write to a pipe that has no reader an invalid argument."""
    is_windows_pipe = False
    with suppress(OSError):
        is_windows_pipe = sys.platform == "win32" and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    try:
        yield
    except OSError as error:
        if is_windows_pipe and error.errno == errno.EINVAL and error.filename is None:
            raise BrokenPipeError from None
        raise


def _one_line(message: Warning | str, *place: Any, **more: Any) -> str:
    return f"warning: {message}\n"
