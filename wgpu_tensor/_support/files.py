"""Writes files so that a failure or an interrupt leaves the old one as it was, and places the cache."""

from __future__ import annotations

import errno
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

# Windows' codes for a file that is open elsewhere: access denied, sharing violation and lock violation.
_IN_USE = 5, 32, 33
_PATIENCE_SECONDS = 5  # for a virus scanner, an indexer or a reader to let go


def system_cache_root() -> Path:
    """Where `platformdirs` puts it, which the core cannot depend on."""
    if sys.platform == "win32":
        local = os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local"
        return Path(local, "wgpu-tensor/wgpu-tensor/Cache")
    usual = "Library/Caches" if sys.platform == "darwin" else ".cache"
    return Path(os.environ.get("XDG_CACHE_HOME", "").strip() or Path.home() / usual, "wgpu-tensor")


def cache_root() -> Path:
    """For all that can be made again. RuntimeError if the user has no home folder."""
    return Path(os.environ.get("WGPU_TENSOR_CACHE") or system_cache_root())


def cache_folder(name: str) -> Path:
    folder = cache_root() / name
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
    if sys.platform == "win32" and target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"Cannot write {target}: the file is read-only.")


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
    is_kept = False
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not _replace_when_free(draft, target):
            is_kept = True  # it may hold hours of training
            with suppress(OSError):
                draft = draft.rename(target.with_stem(f"{target.stem}.new-{os.urandom(4).hex()}"))
            raise PermissionError(
                errno.EACCES,
                f"Cannot replace {target}: this program or another has it open or mapped, or you may not "
                f"delete it. It is unchanged, and the new contents are in {draft}.",
            )
    finally:
        if not is_kept:
            with suppress(OSError):  # which would hide the error that matters
                draft.unlink()


def _replace_when_free(draft: Path, target: Path) -> bool:
    """Windows renames nothing while either file is open. False if one stays so."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            draft.replace(target)
            return True
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE:
                raise
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)
