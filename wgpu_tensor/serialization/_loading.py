"""Reads checkpoints: the archive, its storages, and where they go."""

from __future__ import annotations

import io
import json
import os
import pickle
import reprlib
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeAlias

import numpy as np

from .. import _core
from .._core.mode import MODE
from .._executors.interface import Executor
from .._executors.registry import CPU, executor_for
from .._executors.webgpu.executor import GpuExecutor
from .._graph import dtypes
from .._graph.device import device
from .._graph.layout import contiguous
from .._runtime.sources import wait_for_writes
from .._support.file_kinds import OPENING_BYTES, hint
from .._tensor import Tensor
from ._format import DEVICES_RECORD, PICKLE_RECORD, BadCheckpoint
from ._unpickling import Refused, unpickle

MapLocation: TypeAlias = Callable[[Tensor, str], Tensor | None] | device | str | dict[str, str] | None

# Smaller storages wait on the host, where counters are free to read. Larger ones would add up to a second
# copy of the model.
_UPLOAD_FROM_BYTES = 1 << 20


def load(
    f: str | os.PathLike[str] | IO[bytes],
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Reads what `save` or PyTorch's `torch.save` wrote, from a path or a binary file.

    It rebuilds tensors, NumPy arrays and plain Python data, and never runs code from the file, whatever
    `weights_only` says: any other class raises UnpicklingError, which names it.

    Each tensor returns to the device it was saved from, unless `map_location` says otherwise. That is a
    device, a dict from saved device to new, or a function of (flat CPU tensor, saved device).
    """
    if pickle_module not in (None, pickle):
        raise NotImplementedError("load: pickle_module is not supported.")
    place = _placement(map_location)
    if isinstance(f, str | os.PathLike):
        with open(f, "rb") as file:
            return _Reader(file, os.fspath(f), place).load()
    if not hasattr(f, "seek") or isinstance(f, io.TextIOBase):
        raise AttributeError(f"load: expected a path or a binary file that can seek, not {type(f).__name__}.")
    return _Reader(f, str(getattr(f, "name", "The file")), place).load()


class _NotTheFile(Exception):
    """Carries a failure that the file is not to blame for, past the handler for those it is."""


class _Reader:
    def __init__(self, file: IO[bytes], name: str, place: Callable[[Tensor, str], Tensor]) -> None:
        self._file = file
        self._name = name
        self._place = place
        self._storages: dict[str, tuple[dtypes.dtype, Tensor]] = {}
        self._unread_bytes = file.seek(0, os.SEEK_END)

    def load(self) -> Any:
        if not zipfile.is_zipfile(self._file):
            raise BadCheckpoint(
                f"{self._name} is not a whole zip archive, as a checkpoint is.{self._cause()}"
            )
        with self._blaming_the_file(), zipfile.ZipFile(self._file) as self._archive:
            records = self._archive.infolist()
            self._records = {record.filename.partition("/")[2]: record for record in records}
            if "constants.pkl" in self._records:
                raise Refused("it is a TorchScript program")
            if PICKLE_RECORD not in self._records:
                names = reprlib.repr(self._archive.namelist())
                raise ValueError(f"it has no record {PICKLE_RECORD}, but holds {names}")
            if "byteorder" in self._records and self._read("byteorder") != b"little":
                raise ValueError("its byte order is not little-endian")
            self._devices = json.loads(self._read(DEVICES_RECORD)) if DEVICES_RECORD in self._records else {}
            return unpickle(self._read(PICKLE_RECORD), self._storage)

    def _cause(self) -> str:
        self._file.seek(0)
        opening = self._file.read(OPENING_BYTES)
        if b"PK".startswith(opening[:2]):
            return f" It is {'' if opening else 'empty, or '}cut short. Download or save it again."
        return hint(opening)

    @contextmanager
    def _blaming_the_file(self) -> Iterator[None]:
        try:
            yield
        except _NotTheFile as carrier:
            raise carrier.args[0] from None
        except Refused as refusal:
            raise pickle.UnpicklingError(
                f"{self._name} was not loaded, because {refusal}. load() runs no code from a file, so it "
                "rebuilds only tensors, arrays and plain Python data. Save a state_dict, not an object."
            ) from None
        except MemoryError:
            raise
        except Exception as error:  # a damaged pickle or archive can fail in nearly any way
            raise BadCheckpoint(f"{self._name} is damaged, or is not a checkpoint: {error}") from error

    def _read(self, name: str) -> bytes:
        record = self._records.get(name)
        if record is None:
            raise ValueError(f"it has no record {name}")
        if record.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"its record {name} is compressed")
        # Records that overlap or overstate their size must not add up to more than the file holds.
        self._unread_bytes -= max(record.file_size, record.compress_size)
        if self._unread_bytes < 0:
            raise ValueError(f"its record {name} claims more bytes than the file holds")
        if record.CRC == 0:
            del record.CRC  # PyTorch can be told to leave checksums out
        return self._archive.read(record)

    def _storage(self, key: str, of: dtypes.dtype, count: int, location: str) -> Tensor:
        if key not in self._storages:
            data = self._read(f"data/{key}")
            if len(data) != count * of.itemsize:
                raise ValueError(f"storage {key} has {len(data):,} bytes for {count:,} elements of {of}")
            stored = np.frombuffer(data, np.uint8 if of is dtypes.bool_ else of._storage).astype(of._storage)
            on_cpu = _core.holding(stored, contiguous((count,)), of, CPU)
            location = str(self._devices.get(key, location))
            try:
                self._storages[key] = of, self._place(on_cpu, location)
            except Exception as error:
                raise _NotTheFile(error) from None
        first_type, storage = self._storages[key]
        if first_type is not of:
            raise ValueError(f"storage {key} is read both as {first_type} and as {of}")
        return storage


def _placement(map_location: MapLocation) -> Callable[[Tensor, str], Tensor]:
    """The function that takes a storage on the CPU, and the device it was saved from, to its new device."""
    if map_location is None:
        return _to_saved_device
    if isinstance(map_location, str | device | int):
        executor = executor_for(map_location)
        return lambda storage, location: _moved(storage, executor)
    if isinstance(map_location, dict):
        mapped = {_spelling(saved): new for saved, new in map_location.items()}
        return lambda storage, location: _to_saved_device(
            storage, str(mapped.get(_spelling(location), location))
        )
    if not callable(map_location):
        raise TypeError(
            f"map_location must be a device, a dict or a function, not {type(map_location).__name__}"
        )

    def ask(storage: Tensor, location: str) -> Tensor:
        placed = map_location(storage, location)
        return _to_saved_device(storage, location) if placed is None else placed

    return ask


def _spelling(location: object) -> str:
    return str(location).replace("cuda", "webgpu").replace("mps", "webgpu").removesuffix(":0")


def _to_saved_device(storage: Tensor, location: str) -> Tensor:
    try:
        executor = executor_for(location)
    except RuntimeError as error:
        raise RuntimeError(f"A tensor cannot be loaded to {location}. {error} Pass map_location.") from None
    return _moved(storage, executor)


def _moved(storage: Tensor, executor: Executor) -> Tensor:
    if not isinstance(executor, GpuExecutor) or storage.dtype not in executor.dtypes:
        return storage.to(executor.device)
    stored = storage._cell.node.data
    moved = _core.holding(stored, storage._layout, storage.dtype, executor)
    if stored.nbytes >= _UPLOAD_FROM_BYTES and MODE.get().trace is None:
        with executor.gpu.lock:
            executor.buffer_of(moved._cell.node)
        wait_for_writes(executor.gpu)
    return moved
