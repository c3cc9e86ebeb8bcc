"""`wgpu-tensor run`: runs a script as Python would, with this package in PyTorch's or CUDA's place."""

from __future__ import annotations

import argparse
import builtins
import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from .._support import torch_alias
from ..distributed import _job
from . import INTERRUPTED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pytorch", action="store_true", help='run it on real PyTorch, where "cuda" then means any GPU'
    )
    # One argument, since argparse drops a `--` that follows a positional.
    parser.add_argument("command", nargs=argparse.REMAINDER, help="a Python file, then its own arguments")
    parser.usage = "%(prog)s [-h] [--pytorch] SCRIPT [ARGUMENT ...]"
    parser.set_defaults(refuse=parser.error)


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        args.refuse("name the script to run")
    script = Path(command[0]).absolute()
    try:
        source = script.read_bytes()
    except OSError as error:
        args.refuse(f"cannot open {command[0]}: {error.strerror}")

    sys.argv = command
    if not sys.flags.safe_path:
        sys.path[0] = os.fspath(script.resolve().parent)
    if args.pytorch:
        from ..pytorch import _cuda_alias

        _cuda_alias.install()
    else:
        torch_alias.install()
        if _job.launched_size() > 1:
            _job.join()  # scripts look for RANK before they call init_process_group
    return _run_as_main(source, os.fspath(script))


def _run_as_main(source: bytes, path: str) -> int:
    """Not `runpy`, which takes `__main__` away again before threads and exit handlers are done with it."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=path, __loader__=SourceFileLoader("__main__", path), __builtins__=builtins)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        torch_alias.explain(error)
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # without this frame
        sys.excepthook(type(error), error, error.__traceback__)
        return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    return 0
