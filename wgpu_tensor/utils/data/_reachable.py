"""Finds the objects that a dataset holds."""

from __future__ import annotations

import gc
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..._core import TensorState


def reachable(root: object) -> list[Any]:
    """The tensors and arrays in its attributes, containers and closures, at any depth, but not in globals."""
    found, seen, pending = [], set(), [root]
    while pending:
        each = pending.pop()
        kind = type(each)
        if id(each) in seen or issubclass(kind, (type, ModuleType, FrameType)):
            continue
        seen.add(id(each))
        if issubclass(kind, (TensorState, np.ndarray)):
            found.append(each)
        elif isinstance(each, FunctionType):
            pending += each.__closure__, each.__defaults__
        else:
            pending += (held for held in gc.get_referents(each) if type(held) not in (str, int, float))
    return found
