"""`load`: tells which format a file has, and says what is wrong with one that cannot be read."""

from __future__ import annotations

import io
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any, TypeAlias

from .._runtime.sources import _HostSource
from .._support.file_kinds import OPENING_BYTES, hint
from .._tensor import Tensor
from ..formats._safetensors_header import LENGTH_BYTES, list_file
from ._containers import Container
from ._file_part import FilePart
from ._format import BadCheckpoint, NotTheFile, Refused, Unsupported
from ._legacy_container import LegacyContainer, is_legacy
from ._storages import MapLocation, Placement, Storages
from ._survey import survey
from ._unpickling import is_safe, unpickle
from ._zip_container import ZipContainer

FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]


def load(
    f: FileLike,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
    errors: str = "strict",
) -> Any:
    """Reads what `save` or PyTorch's `torch.save` wrote, or a safetensors file, from a path or a binary file.

    By default it rebuilds tensors, NumPy arrays, plain Python data and the `safe_globals`, and runs no code
    from the file: any other class raises UnpicklingError, which names it. `weights_only=False` rebuilds
    any object, with our classes for PyTorch's, and so runs whatever the file says.

    Each tensor returns to the device it was saved from, unless `map_location` says otherwise. That is a
    device, a dict from saved device to new, or a function of (flat CPU tensor, saved device).

    With `mmap`, CPU tensors map the file, and writes to them do not reach it; on Windows they are read all
    the same. `encoding` and `errors` decode Python 2's strings. An open file is read from its position, and
    left at the end of that one save.
    """
    if pickle_module not in (None, pickle):
        raise NotImplementedError("load: pickle_module is not supported.")
    if mmap and not isinstance(f, str | os.PathLike):
        raise ValueError("load: mmap needs a path, not an open file.")
    is_forced_safe = os.environ.get("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "").lower() in ("1", "y", "yes", "true")
    is_trusted = weights_only is not None and not weights_only and not is_forced_safe
    placement = Placement(map_location)
    # Windows could not save over a mapped checkpoint, and commits memory for all of a private mapping anyway.
    with _opened(f, bool(mmap) and sys.platform != "win32") as file, _blaming(file.name):
        if _is_safetensors(file):
            return _load_safetensors(file, placement)
        container = _container(file)
        storages = Storages(container, placement)
        value = unpickle(container.description, storages, is_trusted, encoding=encoding, errors=errors)
        file.seek(container.size)
        return value


def get_unsafe_globals_in_checkpoint(f: FileLike) -> list[str]:
    """The paths of the classes and functions for which `load` would refuse the file. It runs none of them."""
    with _opened(f, is_mapped=False) as file, _blaming(file.name):
        paths = [] if _is_safetensors(file) else survey(_container(file).description).globals
        file.seek(0)
    return [path for path in paths if not is_safe(path)]


@contextmanager
def _opened(f: FileLike, is_mapped: bool) -> Iterator[FilePart]:
    """The rest of the file. After an error it is back where it was, for another try with other options."""
    with ExitStack() as stack:
        file = stack.enter_context(open(f, "rb")) if isinstance(f, str | os.PathLike) else f
        if not hasattr(file, "seek") or isinstance(file, io.TextIOBase):
            raise AttributeError(
                f"load: expected a path or a binary file that can seek, not {type(f).__name__}."
            )
        start = file.tell()
        file.seek(0, os.SEEK_END)
        size = max(file.tell() - start, 0)
        try:
            yield FilePart(file, str(getattr(file, "name", "The file")), start, size, is_mapped)
        except Exception:
            file.seek(start)
            raise


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except NotTheFile as carrier:
        raise carrier.args[0] from None
    except Refused as refusal:
        remedy = "If you trust the file, pass weights_only=False, which runs the code that it names."
        if refusal.allowable:
            remedy += (
                f" Or allow {refusal.allowable} alone, with `serialization.add_safe_globals([...])` or in a "
                "`with serialization.safe_globals([...])` block. "
                "`serialization.get_unsafe_globals_in_checkpoint` lists all that the file needs."
            )
        raise pickle.UnpicklingError(
            f"{name} was not loaded, because {refusal}. By default load() runs no code from a file. {remedy}"
        ) from None
    except Unsupported as error:
        raise Unsupported(f"{name} was not loaded, because {error}.") from None
    except (BadCheckpoint, MemoryError):
        raise
    except UnicodeDecodeError as error:
        advice = 'If Python 2 wrote it, pass encoding="latin1"'
        raise BadCheckpoint(
            f"{name} is damaged, or has text in another encoding: {error}. {advice}."
        ) from None
    except Exception as error:  # a damaged pickle or archive can fail in nearly any way
        raise BadCheckpoint(f"{name} is damaged, or is not a checkpoint: {error}") from error


def _container(file: FilePart) -> Container:
    opening = file.bytes_at(0, OPENING_BYTES)
    if not opening and file.start:
        raise BadCheckpoint(f"{file.name} is at its end. To read it from the start, call seek(0) first.")
    if not opening:
        raise BadCheckpoint(f"{file.name} is empty, or cut short. Download or save it again.")
    if b"PK".startswith(opening[:2]):
        return ZipContainer(file)
    if is_legacy(opening):
        return LegacyContainer(file)
    raise BadCheckpoint(
        f"{file.name} is not a checkpoint, in either the zip or the legacy format.{hint(opening)}"
    )


def _is_safetensors(file: FilePart) -> bool:
    """Its header's length is far too small to need the upper half of its field, and JSON follows."""
    return file.bytes_at(0, LENGTH_BYTES + 1)[4:] == b"\0\0\0\0{"


class _Source(_HostSource):
    def __init__(self, file: FilePart) -> None:
        self._file, self.name, self.size = file, file.name, file.size

    def read(self, offset: int, length: int) -> bytes:
        return self._file.bytes_at(offset, length)


def _load_safetensors(file: FilePart, placement: Placement) -> dict[str, Tensor]:
    try:
        listing = list_file(_Source(file))
    except ValueError as error:
        raise BadCheckpoint(str(error)) from None
    tensors = {}
    for name, stored in listing.items():
        read = partial(file.array_at, stored.offset, stored.size_bytes)
        flat = placement.storage(read, stored.dtype, stored.size_bytes // stored.dtype.itemsize, "cpu")
        tensors[name] = flat.view(stored.shape).detach()
    file.seek(file.size)
    return tensors
