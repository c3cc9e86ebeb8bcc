"""Reads a checkpoint's pickle: by default without running code that it names, and on request with it.

A pickle can call whatever `find_class` gives it, with any arguments. So by default that gives only stand-ins
that check their arguments, and what the program has added to the safe globals.
"""

from __future__ import annotations

import io
import pickle
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from .._core.autograd.hooks import RemovableHandle
from .._graph import dtypes
from .._tensor import Tensor
from .._tensor.storages import TypedStorage, UntypedStorage
from ..nn import Module, Parameter
from ._checks import counts_of, of_type
from ._format import NotTheFile, Refused, Unsupported
from ._plain_data import PLAIN_DATA, NumpyType, array_of
from ._pytorch_names import find_ours
from ._pytorch_state import Importer, WrappedHook
from ._rebuilding import (
    ALLOCATORS,
    TENSOR_GLOBALS,
    SavedBytes,
    StorageClass,
    parameter,
    set_early_state,
    why_lacking,
    with_attributes,
)
from ._safe_globals import find_added
from ._storages import Storages
from ._survey import check_opcodes, modern_name

_Opcode = Callable[[Any], None]
_STANDARD: dict[int, Any] = pickle._Unpickler.dispatch
_STAND_INS = {id(each) for each in (*TENSOR_GLOBALS.values(), *PLAIN_DATA.values())}


def unpickle(data: bytes, storages: Storages, is_trusted: bool, **text_options: str) -> Any:
    check_opcodes(data)
    return (_Unpickler if is_trusted else _SafeUnpickler)(data, storages, **text_options).load()


def is_safe(path: str) -> bool:
    is_known = path in TENSOR_GLOBALS or path in PLAIN_DATA or why_lacking(path)
    return bool(is_known) or find_added(*path.rpartition(".")[::2]) is not None


@contextmanager
def _running_the_programs_code() -> Iterator[None]:
    """Lets its errors out as they are: a missing class is no damage to the file."""
    try:
        yield
    except Exception as error:
        raise NotTheFile(error) from None


class _Unpickler(pickle._Unpickler):
    """Pickle's Python implementation, since the C one sets an object's state with no hook in between."""

    stack: list[Any]
    metastack: list[list[Any]]

    def __init__(self, data: bytes, storages: Storages, **text_options: Any) -> None:
        super().__init__(io.BytesIO(data), **text_options)
        self._storages = storages
        self._importer = Importer()
        self._handles: list[tuple[RemovableHandle, Any, Any]] = []
        self._untyped: dict[str, SavedBytes] = {}

    def load(self) -> Any:
        value = super().load()
        for handle, table, key in self._handles:  # now that every module has its tables
            RemovableHandle.__init__(handle, self._importer.table(table), key)
        for storage in self._untyped.values():
            storage.finish()
        return value

    def find_class(self, module: str, name: str) -> Any:
        module, name = modern_name(module, name)
        path = f"{module}.{name}"
        if path in TENSOR_GLOBALS:
            return TENSOR_GLOBALS[path]
        if reason := why_lacking(path):
            raise Unsupported(reason)
        return self._find_other(module, name)

    def _find_other(self, module: str, name: str) -> Any:
        if (module, name) == ("torch._C", "Generator"):
            raise Unsupported("it holds PyTorch's Generator, whose stream differs from ours. Save its seed")
        if (module, name) == WrappedHook.PATH:
            return WrappedHook
        if module.partition(".")[0] != "torch":
            with _running_the_programs_code():
                return super().find_class(module, name)
        found = find_ours(module, name, may_import=True)
        if found is None:
            raise Unsupported(f"it refers to {module}.{name}, which this package lacks")
        return found

    def persistent_load(self, pid: Any) -> Any:
        pid = [each.decode() if type(each) is bytes else each for each in of_type(pid, tuple)]
        if pid[0] == "module":  # the legacy format keeps the source code beside a layer's class
            return pid[1]
        kind, storage_class, key, location, count, *legacy_view = pid
        key, location, (count,) = of_type(key, str), of_type(location, str), counts_of((count,))
        if kind == "storage" and storage_class is UntypedStorage:
            storage = SavedBytes(lambda of: self._storages.get(key, of, count, location))
            return self._untyped.setdefault(key, storage)
        if kind != "storage" or not isinstance(storage_class, StorageClass):
            raise ValueError("a storage has an unknown type")
        of: dtypes.dtype = storage_class.dtype
        flat = self._storages.get(key, of, count * of.itemsize, location)
        if legacy_view and legacy_view[0] is not None:
            start, length = counts_of(legacy_view[0][1:])
            flat = flat[start : start + length]
        return TypedStorage._over(flat)

    def _load_reduce(self) -> None:
        arguments = self.stack.pop()
        self.stack[-1] = self._call(self.stack[-1], of_type(arguments, tuple))

    def _load_newobj(self) -> None:
        if id(self.stack[-2]) in _STAND_INS:  # it may be a function, where the file expects a class
            self._load_reduce()
        else:
            _STANDARD[pickle.NEWOBJ[0]](self)

    def _call(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        if id(function) in _STAND_INS:
            return (parameter if function is Parameter else function)(*arguments)
        with _running_the_programs_code():
            return function(*arguments)

    def _load_build(self) -> None:
        target, state = self.stack[-2:]
        if type(target) in (Tensor, Parameter):
            set_early_state(target, self.stack.pop())
        elif type(target) is RemovableHandle:
            table, key, *_ = of_type(self.stack.pop(), tuple)
            self._handles.append((target, table, key))
        else:
            if isinstance(target, Module) and type(state) is dict:
                self.stack[-1] = self._importer.state(target, state)
            with _running_the_programs_code():
                _STANDARD[pickle.BUILD[0]](self)

    dispatch: ClassVar[dict[int, Any]] = _STANDARD | {
        pickle.REDUCE[0]: _load_reduce,
        pickle.NEWOBJ[0]: _load_newobj,
        pickle.BUILD[0]: _load_build,
    }


def _filling(opcode: bytes, depth: int | None, *containers: type) -> _Opcode:
    """Lets an opcode fill only a container: adding to or assigning into a tensor would compute."""

    def checked(self: _SafeUnpickler) -> None:
        target = self.metastack[-1][-1] if depth is None else self.stack[-depth]
        if isinstance(target, Tensor) or not self._is_added(type(target)):
            of_type(target, *containers)
        _STANDARD[opcode[0]](self)

    return checked


def _creating(opcode: bytes, depth: int) -> _Opcode:
    """Lets an opcode call the `__new__` of an added class only."""

    def checked(self: _SafeUnpickler) -> None:
        cls = self.stack[-depth]
        if opcode == pickle.NEWOBJ and id(cls) in _STAND_INS:
            self._load_reduce()
        elif self._is_added(cls):
            _STANDARD[opcode[0]](self)
        else:
            raise TypeError(f"it takes a {type(cls).__name__} for a class")

    return checked


class _SafeUnpickler(_Unpickler):
    def __init__(self, data: bytes, storages: Storages, **text_options: Any) -> None:
        super().__init__(data, storages, **text_options)
        self._added: dict[int, Any] = {}  # the safe globals that the file has named

    def _is_added(self, value: Any) -> bool:
        return id(value) in self._added

    def _find_other(self, module: str, name: str) -> Any:
        path = f"{module}.{name}"
        added = find_added(module, name)
        # NumPy's stand-ins work only with each other, so adding one of the real ones changes nothing.
        if path in PLAIN_DATA and (added is None or module.startswith("numpy")):
            return PLAIN_DATA[path]
        if added is None:
            raise Refused(f"it refers to {path}", allowable=path)
        return self._added.setdefault(id(added), added)

    def _call(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        if arguments and any(function is each for each in ALLOCATORS):
            raise TypeError("it calls a class that a checkpoint may only name")
        if id(function) not in _STAND_INS and not self._is_added(function):
            raise TypeError(f"it calls a {type(function).__name__}")
        return super()._call(function, arguments)

    def _instantiate(self, cls: Any, arguments: list[Any]) -> None:
        """Pickle's hook for the opcodes of Python 2's old-style classes."""
        self.stack.append(self._call(cls, tuple(arguments)))

    def _load_build(self) -> None:
        target = self.stack[-2]
        if type(target) in (Tensor, Parameter) or self._is_added(type(target)):
            super()._load_build()
            return
        state = self.stack.pop()
        if type(target) is OrderedDict:
            with_attributes(target, state)
        elif isinstance(target, NumpyType):
            target.dtype = target.dtype.newbyteorder(state[1])
        elif type(target) is np.ndarray:
            _, shape, kind, is_fortran, data = of_type(state, tuple)
            values = array_of(data, kind, shape, "F" if is_fortran else "C")
            target.__setstate__(values.__reduce__()[2])
        else:
            raise Refused(f"it sets attributes on a {type(target).__name__}")

    dispatch: ClassVar[dict[int, Any]] = _Unpickler.dispatch | {
        pickle.BUILD[0]: _load_build,
        pickle.SETITEM[0]: _filling(pickle.SETITEM, 3, dict, OrderedDict, Counter),
        pickle.SETITEMS[0]: _filling(pickle.SETITEMS, None, dict, OrderedDict, Counter),
        pickle.APPEND[0]: _filling(pickle.APPEND, 2, list, deque),
        pickle.APPENDS[0]: _filling(pickle.APPENDS, None, list, deque),
        pickle.ADDITEMS[0]: _filling(pickle.ADDITEMS, None, set),
        pickle.NEWOBJ[0]: _creating(pickle.NEWOBJ, 2),
        pickle.NEWOBJ_EX[0]: _creating(pickle.NEWOBJ_EX, 3),
    }
