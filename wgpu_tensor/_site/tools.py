"""Runs the programs that a build needs, and keeps what they make for the next build."""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from .._support.files import cache_root

_FOLDERS_KEPT = 8  # of each label; every change to the wheel or to a notebook makes another
_KEY_DIGITS = 16


class SiteError(RuntimeError):
    """A problem for the user to fix, shown without a traceback."""


def require_modules(*names: str) -> None:
    missing = [name for name in names if find_spec(name) is None]
    if missing:
        raise SiteError(f"{', '.join(missing)} not found. Install wgpu-tensor with its `site` extra.")


def run_program(*command: str | Path, cwd: Path | None = None) -> None:
    variables = os.environ | {"PYTHONIOENCODING": "utf-8"}  # on Windows, a pipe cannot spell every path
    result = subprocess.run(
        command, cwd=cwd, env=variables, capture_output=True, encoding="utf-8", errors="replace"
    )
    if result.returncode:
        output = (result.stdout + result.stderr)[-4000:]
        raise SiteError(f"`{' '.join(map(str, command))}` failed:\n{output}")


def run_module(name: str, *arguments: str | Path, cwd: Path | None = None) -> None:
    run_program(sys.executable, "-m", name, *arguments, cwd=cwd)


def cached_folder(label: str, key: object, fill: Callable[[Path], None]) -> Path:
    """A folder that `fill` writes once for each key. It appears whole or not at all."""
    hashed = hashlib.sha256(repr(key).encode()).hexdigest()[:_KEY_DIGITS]
    folder = cache_root().resolve() / "site" / f"{label}-{hashed}"
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            fill(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():  # otherwise another build was quicker
                    raise
    with suppress(OSError):  # the cache may be read-only, or another build may be pruning it too
        os.utime(folder)
        _prune(folder.parent, label)
    return folder


def _prune(cache: Path, label: str) -> None:
    own = cache.glob(f"{label}-{'[0-9a-f]' * _KEY_DIGITS}")  # WGPU_TENSOR_CACHE may hold other things too
    by_last_use = sorted(own, key=lambda each: each.stat().st_mtime_ns)
    for folder in by_last_use[:-_FOLDERS_KEPT]:
        # Moved first, so that an interrupt cannot leave half a folder under its name.
        with tempfile.TemporaryDirectory(dir=cache, prefix=".") as scratch:
            folder.rename(Path(scratch, "old"))


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
