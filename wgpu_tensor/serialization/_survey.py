"""Finds out what a pickle refers to, without importing or calling any of it."""

from __future__ import annotations

import _compat_pickle
import io
import pickle
import pickletools
from typing import Any, NamedTuple, Self

from ._format import STORAGE_CLASSES, Unsupported

_ITEMSIZES = {f"torch.{name}": of.itemsize for of, name in STORAGE_CLASSES.items()}


class Survey(NamedTuple):
    value: Any  # right for plain data, with a placeholder for anything else
    globals: list[str]
    itemsizes: dict[str, int]  # by the storage's key


def survey(data: bytes) -> Survey:
    check_opcodes(data)
    surveyor = _Surveyor(data)
    return Survey(surveyor.load(), list(surveyor.paths), surveyor.itemsizes)


def check_opcodes(data: bytes) -> None:
    # This pass allocates only what is there, and so finds false lengths before an unpickler trusts them.
    for opcode, _, _ in pickletools.genops(data):
        if opcode.name.startswith("EXT"):
            raise Unsupported("it names a class by a code from copyreg")


def modern_name(module: str, name: str) -> tuple[str, str]:
    """Protocol 2 spells names as Python 2 did. NumPy 2 and Python 3.13 have each moved a module too."""
    module, name = _compat_pickle.NAME_MAPPING.get((module, name), (module, name))
    module = _compat_pickle.IMPORT_MAPPING.get(module, module)
    return module.replace("numpy.core.", "numpy._core.").replace("pathlib._local", "pathlib"), name


class _Placeholder:
    """Takes whatever a pickle does to a class or to an object."""

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        return object.__new__(cls)

    def __call__(self, *arguments: Any) -> Self:
        return self

    __setstate__ = __setitem__ = append = extend = add = __call__


class _Surveyor(pickle._Unpickler):
    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data), encoding="latin1")
        self.paths: dict[str, type] = {}
        self.itemsizes: dict[str, int] = {}

    def find_class(self, module: str, name: str) -> type:
        path = ".".join(modern_name(module, name))
        if path not in self.paths:
            itemsize = _ITEMSIZES.get(path.replace("torch.cuda.", "torch."), 1)
            self.paths[path] = type("Placeholder", (_Placeholder,), {"itemsize": itemsize})
        return self.paths[path]

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "module":
            return pid[1]
        self.itemsizes[pid[2]] = pid[1].itemsize
        return _Placeholder()
