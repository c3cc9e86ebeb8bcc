"""Checks what a caller feeds to a model against what its graph declares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._core import is_tensor
from .._graph import dtypes
from .._ops.base.creation import tensor
from .._tensor import Tensor
from ._graph import Declaration, Graph
from ._types import DECLARABLE, UINT16


def check_input(declared: Declaration, value: Tensor) -> None:
    expected = DECLARABLE.get(declared.code, value.dtype)
    if value.dtype is not expected:
        raise TypeError(f"The input {declared.name!r} must be {expected._name}, not {value.dtype._name}.")
    sizes = declared.shape
    if sizes is None or "seq" in declared.containers:
        return
    pairs = zip(sizes, value.shape, strict=False)
    if len(sizes) != value.ndim or any(isinstance(want, int) and want != got for want, got in pairs):
        raise ValueError(f"The input {declared.name!r} must have shape {sizes}, not {list(value.shape)}.")


def checked_feed(graph: Graph, feed: Mapping[str, Any]) -> dict[str, Any]:
    """The feed's arrays and lists as tensors, in the graph's order."""
    declared = {each.name: each for each in graph.inputs}
    if not isinstance(feed, Mapping):
        raise TypeError(
            f"input_feed must be a dict with the keys {list(declared)}, not {type(feed).__name__}."
        )
    if unknown := [name for name in feed if name not in declared]:
        raise ValueError(f"The model has no input {unknown[0]!r}. Its inputs are {list(declared)}.")
    optional = {name: None for name, each in declared.items() if each.containers[:1] == ("optional",)}
    given = optional | dict(feed)
    if missing := [name for name in declared if name not in given and name not in graph.constants]:
        raise ValueError(f"The inputs {missing} are missing.")
    return {
        name: _as_tensors(each, given[name], each.containers)
        for name, each in declared.items()
        if name in given
    }


def _as_tensors(declared: Declaration, value: Any, containers: Sequence[str]) -> Any:
    if containers and containers[0] == "optional":
        return None if value is None else _as_tensors(declared, value, containers[1:])
    if containers:
        return [_as_tensors(declared, item, containers[1:]) for item in value]
    try:
        if declared.code == UINT16 and isinstance(value, np.ndarray | np.generic):
            if value.dtype != np.uint16:
                raise TypeError(f"The input {declared.name!r} must be uint16, not {value.dtype}.")
            value = value.astype(np.int32)
        found = _as_tensor(value, DECLARABLE.get(declared.code))
    except (TypeError, ValueError) as error:
        error.add_note(f"In the input {declared.name!r}, which was given as {type(value).__name__}.")
        raise
    check_input(declared, found)
    return found


def _as_tensor(value: Any, of: dtypes.dtype | None) -> Tensor:
    """Only Python's numbers take the declared type: an array has its own."""
    if is_tensor(value):
        return value.detach()
    if isinstance(value, list | tuple | int | float):
        return tensor(value, dtype=of, device="cpu")
    if (array := np.asarray(value)).dtype.name == "bfloat16":  # from ml_dtypes
        return tensor(array.astype(np.float32), dtype=dtypes.bfloat16, device="cpu")
    return tensor(array, device="cpu")
