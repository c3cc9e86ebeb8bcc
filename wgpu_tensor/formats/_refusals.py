"""The errors that every reader gives for a file that is cut short, or is of another kind."""

from __future__ import annotations

from .._runtime.sources import ByteSource
from .._support.file_kinds import LFS_ADVICE, LFS_POINTER, OPENING_BYTES, hint


def opening_of(source: ByteSource) -> bytes:
    return source.read(0, min(source.size, OPENING_BYTES))


def refuse_lfs_pointer(source: ByteSource) -> None:
    if opening_of(source).startswith(LFS_POINTER):
        raise ValueError(f"{source.name} is {LFS_ADVICE}.")


def not_a(kind: str, source: ByteSource, evidence: str | None = None) -> ValueError:
    opening = opening_of(source)
    cause = (evidence or f"it starts with {opening[:8]!r}") if opening else "it is empty"
    return ValueError(f"{source.name} is not {kind}: {cause}.{hint(opening)}")


def truncated(source: ByteSource, needed: int) -> ValueError:
    return ValueError(
        f"{source.name} is truncated: it has {source.size:,} bytes, and needs {needed:,}. Download it again."
    )
