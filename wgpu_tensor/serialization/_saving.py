"""`save`: lays a pickle and its storages out in a file."""

from __future__ import annotations

import io
import json
import os
import pickle
from collections.abc import Collection
from typing import IO, Any

from .. import _core
from .._support.files import atomic_write
from ._archive import ArchiveWriter
from ._format import DEVICES_RECORD, LEGACY_MAGIC, LEGACY_VERSION, PICKLE_RECORD
from ._pickling import Pickler, SavedStorage


def save(
    obj: object,
    f: str | os.PathLike[str] | IO[bytes],
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Writes `obj` to a path or a binary file, so that `load` and PyTorch's own `torch.load` can read it.

    Tensors that share storage still do when loaded, so a small view saves all of its base. At a path, the
    new file appears whole or not at all. Layers and optimizers are saved under PyTorch's names, and `load`
    takes them, like any other object, only with `weights_only=False` or from the `safe_globals`.
    """
    if pickle_module is not pickle:
        raise NotImplementedError("save: pickle_module is not supported.")
    if not isinstance(f, str | os.PathLike) and not hasattr(f, "write"):
        raise AttributeError(f"save: expected a path or a file with write(), not {type(f).__name__}.")
    if isinstance(f, io.TextIOBase):
        raise TypeError("save: the file is open for text. Open it with mode 'wb'.")
    description = io.BytesIO()
    pickler = Pickler(description, pickle_protocol, is_legacy=not _use_new_zipfile_serialization)
    pickler.dump(obj)
    write = _write_archive if _use_new_zipfile_serialization else _write_legacy
    if isinstance(f, str | os.PathLike):
        if not os.path.isdir(folder := os.path.dirname(f) or "."):
            raise RuntimeError(f"save: the parent directory {folder} does not exist.")
        with atomic_write(f) as file:
            write(file, description.getvalue(), pickler.storages.values())
    else:
        write(f, description.getvalue(), pickler.storages.values())


def _devices(storages: Collection[SavedStorage]) -> dict[str, str]:
    """Those on a GPU, and those that are on the CPU only because that GPU lacks their dtype."""
    meant_for = {key: (each._executor.instead_of or each._executor).device for key, each in storages}
    return {key: str(device) for key, device in meant_for.items() if device._is_gpu}


def _write_archive(file: IO[bytes], description: bytes, storages: Collection[SavedStorage]) -> None:
    archive = ArchiveWriter(file)
    archive.add(f"archive/{PICKLE_RECORD}", description)
    archive.add("archive/byteorder", b"little")
    for key, elements in storages:
        archive.add(f"archive/data/{key}", _core.read(elements).view("uint8").data)
    archive.add("archive/version", b"3\n")
    if devices := _devices(storages):
        archive.add(f"archive/{DEVICES_RECORD}", json.dumps(devices).encode())
    archive.finish()


def _write_legacy(file: IO[bytes], description: bytes, storages: Collection[SavedStorage]) -> None:
    machine = {"protocol_version": LEGACY_VERSION, "little_endian": True, DEVICES_RECORD: _devices(storages)}
    for value in LEGACY_MAGIC, LEGACY_VERSION, machine:
        file.write(pickle.dumps(value, 2))
    file.write(description)
    file.write(pickle.dumps([key for key, _ in storages], 2))
    for storage in storages:
        file.write(storage.length.to_bytes(8, "little"))
        file.write(_core.read(storage.elements).view("uint8").data)
    if hasattr(file, "flush"):
        file.flush()
