"""Writes files so that a failure or an interrupt leaves the old one as it was."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO


def cache_folder(name: str) -> Path:
    """For what can be made again. RuntimeError if the user has no home folder."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wgpu-tensor" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _is_stream(path: str | os.PathLike[str]) -> bool:
    """A pipe, a terminal or the null device, which a rename would put an ordinary file in the place of."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _behind_links(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(path) if os.path.islink(path) else path)


def check_writable(path: str | os.PathLike[str]) -> None:
    """For callers that should fail before their long work, and not after it."""
    if _is_stream(path):
        return
    target = _behind_links(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: there is no folder {target.parent}.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {target}: it is a folder.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {target}: the folder {target.parent} is read-only.")


def atomic_write(path: str | os.PathLike[str]) -> AbstractContextManager[BinaryIO]:
    """A new file, whose contents reach `path` only when the block ends without an error."""
    check_writable(path)
    return _sending(path) if _is_stream(path) else _replacing(_behind_links(path))


@contextmanager
def _sending(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        with open(path, "wb") as stream:
            shutil.copyfileobj(draft, stream)


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    # Not `tempfile`, whose files only their owner can read.
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
