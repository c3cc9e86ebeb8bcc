"""Turns a list of samples into one batch of tensors."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from ..._ops.base.creation import tensor
from ..._ops.shape.join import stack
from ..._tensor import Tensor


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks tensors, arrays and numbers along a new first dimension, inside any dicts, lists and tuples.

    Strings stay as they are. Each result is put together on the host if its samples are there, and
    uploaded once. Python floats and float64 arrays give float64, on the CPU.
    """
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, np.ndarray | np.generic | int | float):
        return _stacked_on_host(batch)
    if isinstance(first, Mapping):
        return _mapping_like(
            first, {key: default_collate([sample[key] for sample in batch]) for key in first}
        )
    if isinstance(first, Sequence):
        if len(lengths := {len(sample) for sample in batch}) > 1:
            raise RuntimeError(
                f"each element in list of batch should be of equal size, but got sizes {sorted(lengths)}. "
                "Pad them, or pass a collate_fn."
            )
        return _sequence_like(first, map(default_collate, zip(*batch, strict=True)))
    raise TypeError(
        f"default_collate: batch must contain tensors, arrays, numbers, strings, dicts or lists; found "
        f"{type(first).__name__}. Convert it in the dataset, or pass a collate_fn."
    )


def default_convert(data: Any) -> Any:
    """Turns the NumPy arrays and scalars in one sample into tensors."""
    if isinstance(data, np.ndarray | np.generic):
        return data if data.dtype.kind in "OSU" else tensor(np.asarray(data))
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _sequence_like(data, map(default_convert, data))
    return data


def _stacked_on_host(batch: Sequence[Any]) -> Tensor:
    if len(shapes := {np.shape(sample) for sample in batch}) > 1:
        raise RuntimeError(
            f"stack expects each tensor to be equal size, but the batch has shapes {sorted(shapes)}. "
            "Pad them, or pass a collate_fn."
        )
    # NumPy's own integer has 32 bits in the browser.
    stacked = np.array(batch, np.int64 if all(type(sample) is int for sample in batch) else None)
    if stacked.dtype.kind in "OSU":
        raise TypeError(f"default_collate: batch must contain numbers; found arrays of {stacked.dtype}")
    if isinstance(batch[0], int) and stacked.dtype.kind == "f":  # the first sample decides, as in PyTorch
        return tensor(list(batch))
    return tensor(stacked)


def _mapping_like(example: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    if not isinstance(example, MutableMapping):
        return items
    result = copy.copy(example)
    result.update(items)
    return result


def _sequence_like(example: Any, items: Iterable[Any]) -> Any:
    return type(example)(*items) if hasattr(example, "_fields") else list(items)
