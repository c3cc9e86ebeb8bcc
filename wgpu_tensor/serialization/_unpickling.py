"""Reads a checkpoint's pickle without running code that it names.

A pickle can call whatever `find_class` gives it, with any arguments. So that gives only the functions
below, each of which checks its arguments and makes nothing larger than they are.
"""

from __future__ import annotations

import io
import pickle
import pickletools
import re
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .. import _core
from .._graph import dtypes
from .._graph.device import device
from .._graph.layout import Size, layout_of
from .._tensor import Tensor
from ..nn.parameter import Parameter
from ._format import STORAGE_CLASSES


class Refused(pickle.UnpicklingError):
    """The file is sound, but holds something that only running its code could rebuild."""


class _StorageClass(NamedTuple):
    dtype: dtypes.dtype


def unpickle(data: bytes, read_storage: Callable[[str, dtypes.dtype, int, str], Tensor]) -> Any:
    """`read_storage(key, dtype, count, location)` gives each storage, as a flat tensor."""
    # This pass allocates only what is there, and so finds false lengths before the unpickler trusts them.
    for opcode, _, _ in pickletools.genops(data):
        if opcode.name.startswith("EXT"):
            raise Refused("it names a class by a code from copyreg")
    return _Unpickler(data, read_storage).load()


class _Unpickler(pickle._Unpickler):
    """Pickle's Python implementation, since the C one lets a file set attributes on any object it holds."""

    stack: list[Any]

    def __init__(self, data: bytes, read_storage: Callable[..., Tensor]) -> None:
        super().__init__(io.BytesIO(data), encoding="utf-8")
        self._read_storage = read_storage

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("__builtin__", "builtins").replace("numpy.core.", "numpy._core.")
        found = _ALLOWED.get(f"{module}.{name}")
        if found is None:
            raise Refused(f"it refers to {module}.{name}")
        return found

    def persistent_load(self, pid: Any) -> Tensor:
        kind, storage_class, key, location, count = pid
        if kind != "storage" or not isinstance(storage_class, _StorageClass):
            raise ValueError("a storage has an unknown type")
        return self._read_storage(
            _of_type(key, str), storage_class.dtype, _of_type(count, int), _of_type(location, str)
        )

    def _load_build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if type(target) is OrderedDict:
            _with_attributes(target, state)
        elif isinstance(target, _NumpyType):
            target.dtype = target.dtype.newbyteorder(state[1])
        elif type(target) is np.ndarray:
            _, shape, kind, is_fortran, data = state
            values = _array(data, kind, shape, "F" if is_fortran else "C")
            target.__setstate__(values.__reduce__()[2])
        else:
            raise Refused(f"it sets attributes on a {type(target).__name__}")

    def _checked_first(load: Callable[[Any], None], depth: int | None) -> Any:  # type: ignore[misc]
        """Lets an opcode fill only a container: assigning into a tensor would compute."""

        def checked(self: Any) -> None:
            target = self.metastack[-1][-1] if depth is None else self.stack[-depth]
            _of_type(target, dict, OrderedDict, Counter)
            load(self)

        return checked

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    dispatch[pickle.BUILD[0]] = _load_build
    dispatch[pickle.SETITEM[0]] = _checked_first(dispatch[pickle.SETITEM[0]], 3)
    dispatch[pickle.SETITEMS[0]] = _checked_first(dispatch[pickle.SETITEMS[0]], None)


def _of_type(value: Any, *types: type) -> Any:
    if type(value) not in types:
        raise TypeError(f"expected {types[0].__name__}, found {type(value).__name__}")
    return value


def _counts(values: Any) -> tuple[int, ...]:
    counts = tuple(_of_type(each, int) for each in _of_type(values, tuple, list, Size))
    if any(count < 0 for count in counts):
        raise ValueError(f"a size, stride or offset is negative: {counts}")
    return counts


def _with_attributes(target: Any, state: Any) -> Any:
    attributes = state[0] if type(state) is tuple else state
    for name, value in _of_type(attributes or {}, dict).items():
        # The rest would hide a method, or a tensor's own state.
        is_private = isinstance(target, Tensor) and name.startswith("_")
        if not is_private and not name.startswith("__") and not hasattr(type(target), name):
            setattr(target, name, value)
    return target


def _tensor(
    storage: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: Any = False,
    hooks: Any = None,
    flags: Any = None,
) -> Tensor:
    _of_type(storage, Tensor)
    (offset,), shape, strides = _counts((offset,)), _counts(shape), _counts(strides)
    if len(shape) != len(strides):
        raise ValueError(f"a tensor of shape {shape} has strides {strides}")
    layout = layout_of(shape, strides)
    if layout.numel and offset + layout.span > storage._cell.node.size:
        raise ValueError(
            f"a tensor of shape {shape} reaches past the {storage._cell.node.size} elements stored"
        )
    tensor = _core.Storage.of(storage).view(layout, offset)
    flags = _of_type(flags or {}, dict)
    if flags.get("conj") or flags.get("neg"):
        # The whole storage, since an expanded view can be far larger.
        flat = _core.Storage.of(storage).flat()
        values = flat.conj() if flags.get("conj") else flat
        tensor = _tensor(-values if flags.get("neg") else values.clone(), offset, shape, strides)
    return tensor.requires_grad_(_of_type(requires_grad, bool))


def _parameter(data: Any, requires_grad: Any, hooks: Any, state: Any = None) -> Parameter:
    return _with_attributes(Parameter(_of_type(data, Tensor), _of_type(requires_grad, bool)), state)


def _tensor_with_attributes(rebuild: Any, tensor_class: Any, arguments: Any, state: Any) -> Tensor:
    return _with_attributes(_tensor(*_of_type(arguments, tuple)), state)


class _NumpyType:
    """A NumPy dtype of plain numbers or text. NumPy's own unpickling would trust the file's layout."""

    def __init__(self, code: Any) -> None:
        if not re.fullmatch(r"[biufcSU]\d{1,6}", code):
            raise Refused(f"it holds a NumPy array of type {code}")
        self.dtype: np.dtype[Any] = np.dtype(code)


def _array(data: Any, kind: Any, shape: Any, order: Any) -> Any:
    flat = np.frombuffer(_of_type(data, bytes, bytearray), _of_type(kind, _NumpyType).dtype)
    return flat.reshape(_counts(shape), order=order).copy(order="K")


def _from_items(container: Callable[[Any], Any], *types: type) -> Callable[..., Any]:
    return lambda items=None: container(types[0]() if items is None else _of_type(items, *types))


def _ordered_dict(pairs: list[Any]) -> OrderedDict[Any, Any]:
    return OrderedDict(_of_type(pair, list, tuple) for pair in pairs)


def _only_a_name(*arguments: Any) -> None:
    raise TypeError("it calls a class that a checkpoint may only name")


_ALLOWED: dict[str, Any] = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type_v2": _tensor_with_attributes,
    "torch.Tensor": _only_a_name,
    "torch.Size": lambda sizes: Size(_of_type(each, int) for each in _of_type(sizes, tuple, list)),
    "torch.device": lambda name, index=None: device(_of_type(name, str), _of_type(index, int, type(None))),
    **{f"torch.{name}": each for name, each in dtypes.BY_NAME.items()},
    **{f"torch.{name}": _StorageClass(each) for each, name in STORAGE_CLASSES.items()},
    "collections.OrderedDict": _from_items(_ordered_dict, list),
    "collections.Counter": _from_items(Counter, dict),
    "collections.deque": lambda items=(), most=None: deque(_of_type(items, tuple, list), most),
    "torch.torch_version.TorchVersion": _from_items(str, str),
    "builtins.unicode": _from_items(str, str),  # protocol 2's name for it
    "builtins.str": _from_items(str, str),
    "builtins.set": _from_items(set, list),
    "builtins.frozenset": _from_items(frozenset, list),
    "builtins.bytes": _from_items(bytes, bytes),
    "builtins.bytearray": _from_items(bytearray, bytes),
    "builtins.complex": lambda real, imag: complex(_of_type(real, float), _of_type(imag, float)),
    "_codecs.encode": lambda text, encoding: _of_type(text, str).encode("latin1"),
    "numpy.dtype": lambda code, *flags: _NumpyType(code),
    "numpy.ndarray": _only_a_name,
    "numpy._core.multiarray._reconstruct": lambda *arguments: np.empty(0),
    "numpy._core.multiarray.scalar": lambda kind, data: _array(data, kind, (), "C")[()],
    "numpy._core.numeric._frombuffer": _array,
}
