"""Stands in for the constructors of plain Python and NumPy data, when a file is not trusted.

Each checks its arguments, and makes nothing larger than they are.
"""

from __future__ import annotations

import re
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ._checks import counts_of, of_type
from ._format import Refused


class NumpyType:
    """A NumPy dtype of plain numbers or text. NumPy's own unpickling would trust the file's layout."""

    def __init__(self, code: Any) -> None:
        if not re.fullmatch(r"[biufcSU]\d{1,6}", code):
            raise Refused(f"it holds a NumPy array of type {code}")
        self.dtype: np.dtype[Any] = np.dtype(code)


def array_of(data: Any, kind: Any, shape: Any, order: Any) -> Any:
    if type(data) is str:  # from Python 2, read with encoding="latin1"
        data = data.encode("latin1")
    flat = np.frombuffer(of_type(data, bytes, bytearray), of_type(kind, NumpyType).dtype)
    return flat.reshape(counts_of(shape), order=order).copy(order="K")


def _from_items(container: Callable[[Any], Any], *types: type) -> Callable[..., Any]:
    return lambda items=None: container(types[0]() if items is None else of_type(items, *types))


def _ordered_dict(pairs: list[Any]) -> OrderedDict[Any, Any]:
    return OrderedDict(of_type(pair, list, tuple) for pair in pairs)


def _only_a_name(*arguments: Any) -> None:
    raise TypeError("it calls a class that a checkpoint may only name")


PLAIN_DATA: dict[str, Any] = {
    "collections.OrderedDict": _from_items(_ordered_dict, list),
    "collections.Counter": _from_items(Counter, dict),
    "collections.deque": lambda items=(), most=None: deque(of_type(items, tuple, list), most),
    "builtins.str": _from_items(str, str),
    "builtins.set": _from_items(set, list),
    "builtins.frozenset": _from_items(frozenset, list),
    "builtins.bytes": _from_items(bytes, bytes),
    "builtins.bytearray": _from_items(bytearray, bytes),
    "builtins.complex": lambda real, imag: complex(of_type(real, float), of_type(imag, float)),
    "_codecs.encode": lambda text, encoding: of_type(text, str).encode("latin1"),
    "numpy.dtype": lambda code, *flags: NumpyType(code),
    "numpy.ndarray": _only_a_name,
    "numpy._core.multiarray._reconstruct": lambda *arguments: np.empty(0),
    "numpy._core.multiarray.scalar": lambda kind, data: array_of(data, kind, (), "C")[()],
    "numpy._core.numeric._frombuffer": array_of,
}
